// Package schema holds the YAML description of NNRP/1 from which the SDK is generated.
// The language is described in docs/schema.md.
package schema

import "embed"

//go:generate go run ../tools/nnrpgen generate

// Files holds the schema's YAML files.
//
//go:embed *.yaml
var Files embed.FS
