package balance

// Recent is a map that forgets. It keeps at least the last Size keys that were put, and at most twice as many.
type Recent[K comparable, V any] struct {
	Size         int
	newer, older map[K]V
}

// Get returns the value that was last put for key.
func (r *Recent[K, V]) Get(key K) (V, bool) {
	value, ok := r.newer[key]
	if !ok {
		value, ok = r.older[key]
	}
	return value, ok
}

// Put sets the value for key.
func (r *Recent[K, V]) Put(key K, value V) {
	if r.newer == nil || len(r.newer) >= r.Size {
		r.newer, r.older = map[K]V{}, r.newer
	}
	r.newer[key] = value
}
