// Package codec holds the hand-written tests of nnrp/gen, a package that is itself wholly generated.
package codec
