package main

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

func isSafetensors(path string) bool { return strings.EqualFold(filepath.Ext(path), ".safetensors") }

// tensorRequest checks a file and sends it as it is, so that its own metadata arrives too.
func tensorRequest(path string, file []byte) (nnrp.Request, error) {
	if _, err := tensor.Decode(file); err != nil {
		return nnrp.Request{}, usagef("%s: %w", path, err)
	}
	return nnrp.PayloadRequest(nnrp.Payload{Kind: gen.PayloadKindOpaqueBytes, Data: file})
}

// tensorFile returns the tensors of a result as a .safetensors file, or as a list for a person.
func tensorFile(result nnrp.Result, asList bool) ([]byte, error) {
	tensors, err := tensor.Read(result)
	if err != nil {
		return nil, fmt.Errorf("reading the result's tensors: %w; --raw gives its body", err)
	}
	if asList {
		var list bytes.Buffer
		for _, name := range slices.Sorted(maps.Keys(tensors)) {
			fmt.Fprintf(&list, "%q %s %v\n", name, tensors[name].DType, tensors[name].Shape)
		}
		return list.Bytes(), nil
	}
	payloads, _ := result.Payloads() // Read has met any error, and a bare body has none
	opaque := slices.DeleteFunc(payloads, func(p nnrp.Payload) bool { return p.Kind != gen.PayloadKindOpaqueBytes })
	switch len(opaque) {
	case 0:
		return result.Body(), nil
	case 1:
		return opaque[0].Data, nil // as it came, with its own metadata
	}
	return tensor.Encode(tensors)
}
