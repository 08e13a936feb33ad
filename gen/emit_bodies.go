package gen

// bodyStruct starts every structured body. The schema gives the blocks of a body, but not how they are put together.
const bodyStruct = "BodyRegionPrelude"

// emitBodies adds the generators of whole bodies to the SDK's gentest. Like the runtime they name the blocks that they
// use, so a revision that changes one breaks their build.
func emitBodies(o *output) {
	if find(o.structs, bodyStruct) != nil {
		o.addSupport("gentest/bodies.gen.go", "bodies.go.tmpl")
	}
}
