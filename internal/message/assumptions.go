package message

// What the hand-written runtime takes for granted of the messages that it sends or acts on by itself. The compiler
// checks their structs; nnrpgen reads these lines, and refuses a schema that differs in the rest. Change a line only
// together with the code that names its message. docs/schema.md explains the words.
//
//nnrpgen:assumes ClientHello family=connection from=client for_connection
//nnrpgen:assumes ServerHelloAck family=connection from=server for_connection
//nnrpgen:assumes TransportProbe family=connection from=client for_connection
//nnrpgen:assumes TransportProbeAck family=connection from=server for_connection
//nnrpgen:assumes SessionOpen family=connection from=client for_connection
//nnrpgen:assumes SessionOpenAck family=connection from=server for_connection
//nnrpgen:assumes SessionClose family=connection from=client
//nnrpgen:assumes SessionCloseAck family=connection from=server for_connection
//nnrpgen:assumes Close family=connection from=client from=server
//nnrpgen:assumes Error family=connection from=client from=server
//nnrpgen:assumes Ping family=connection from=client from=server answer=PONG
//nnrpgen:assumes Pong family=connection from=client from=server
//nnrpgen:assumes FrameSubmit scope=operation from=client
//nnrpgen:assumes FrameCancel scope=frame from=client ends=cancelled
//nnrpgen:assumes Cancel scope=operation from=client ends=cancelled
//nnrpgen:assumes Supersede scope=operation ends=superseded
//nnrpgen:assumes ResultPush from=server terminal=success output
//nnrpgen:assumes ResultDrop scope=frame from=server terminal=dropped
//nnrpgen:assumes ResultDropReason scope=operation from=server terminal=dropped
//nnrpgen:assumes PartialResult scope=operation from=server output
//nnrpgen:assumes Deadline scope=operation from=client
//nnrpgen:assumes ExpireAt scope=operation
//nnrpgen:assumes PriorityUpdate scope=operation from=client
//nnrpgen:assumes BudgetUpdate scope=operation from=client
//nnrpgen:assumes ObjectRef scope=operation from=client
//nnrpgen:assumes TraceContext scope=frame from=client
//nnrpgen:assumes FlowUpdate scope=session from=client from=server
//nnrpgen:assumes Backpressure scope=session
//nnrpgen:assumes CreditUpdate scope=session
//nnrpgen:assumes CachePut family=cache answer=CACHE_ACK
//nnrpgen:assumes CacheAck from=server
//nnrpgen:assumes CacheInvalidate family=cache
//nnrpgen:assumes CacheMiss from=server
