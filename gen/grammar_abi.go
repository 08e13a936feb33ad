package gen

// The forms of the section abi. See grammar.go.

var abiTypeShape = typeOr(keysOf(abiIntegers())...)

var abiForm = newForm("ABI",
	required("crate", named(nativeNaming), "The Rust crate."),
	required("type_prefix", named(nativeNaming), "What the C name of a struct starts with."),
	required("function_prefix", named(nativeNaming), "What the C name of a function starts with."),
	optional("constants", mapOf(typeNaming, is(abiConstantForm)), "Its named numbers."),
	optional("enums", mapOf(typeNaming, is(abiEnumForm)), "Its sets of named numbers."),
	optional("structs", mapOf(typeNaming, is(abiStructForm)), "Its structs, each after those that it holds."),
	required("functions", mapOf(fieldNaming, is(abiFunctionForm)), "Its functions, without the prefix."),
)

var abiConstantForm = newForm("ABI constant",
	docKey,
	required("value", numberShape, "Its number, of 32 bits."),
	optional("native", named(nativeNaming), "Its name in the crate."),
)

var abiEnumForm = newForm("ABI enum",
	docKey,
	required("type", oneOf(unsignedTypes...), "The integer that holds it."),
	required("values", mapOf(fieldNaming, is(abiValueForm)), "Its values."),
	optional("native", named(nativeNaming), "The crate's enum."),
	optional("native_prefix", named(nativeNaming), "What the crate's constants start with, where it has no enum."),
)

var abiValueForm = newForm("ABI value",
	required("value", numberShape, "Its number."),
	required("doc", textShape, "Its comment."),
)

var abiStructForm = newForm("ABI struct",
	docKey,
	required("size", numberShape, "The size that C gives it on a 64-bit platform."),
	required("fields", listOf(is(abiFieldForm)), "Its fields, in order."),
	optional("native", named(nativeNaming), "Its name in the crate, if that is not the prefix and its name here."),
	optional("takes", oneOrListOf(named(typeNaming)), "The wire structs from which its method `Take` fills each field that has `wire`."),
	optional("gives", named(typeNaming), "The wire struct that its method `Wire` fills from each field that has `wire`."),
)

var abiFieldForm = newForm("ABI field",
	fieldNameKey,
	required("at", numberShape, "The offset that C gives it on a 64-bit platform."),
	required("doc", textShape, "Its comment."),
	optional("type", abiTypeShape, "An integer, or an enum or struct declared above. A field has this or `points_to`."),
	optional("points_to", abiTypeShape, "The type that it is a pointer to."),
	optional("wire", textShape, "The field of a wire struct that it is copied from or to. Write `Header.flags` where two have the name."),
)

var abiFunctionForm = newForm("ABI function",
	required("doc", textShape, "What it does."),
	required("returns", abiTypeShape, "The type of its result."),
	optional("params", listOf(is(abiParamForm)), "Its parameters, in order."),
	optional("private", boolShape, "`true` when Rust code cannot name it, so that its signature goes unchecked."),
	optional("optional", boolShape, "`true` when a library may lack it. Its method starts with `Try`, and also returns whether it was there."),
)

var abiParamForm = newForm("ABI parameter",
	fieldNameKey,
	optional("type", abiTypeShape, "Its type. A parameter has this or `out`."),
	optional("out", abiTypeShape, "The type that the function writes through it."),
)
