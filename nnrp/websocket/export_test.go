package websocket

var ProxyFor = proxyFor
