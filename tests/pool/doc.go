// Package pool runs a Pool on every runtime and carrier. It is apart from package nnrp so that
// the carriers' libraries stay out of the go.sum of programs that import only nnrp.
package pool
