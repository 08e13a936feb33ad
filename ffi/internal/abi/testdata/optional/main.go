// Command optional calls the two optional functions that optional_test.go adds to the binding.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
)

func main() {
	lib, err := abi.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	version, ok := lib.TryCurrentProtocolVersion()
	fmt.Printf("version %d, found %v\n", version.Major, ok)
	_, ok = lib.TryNoSuchFunction(abi.Handle{})
	fmt.Println("found", ok)
}
