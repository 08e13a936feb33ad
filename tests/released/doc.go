// Package released runs this tree against the last release, over loopback and in both directions, as in a fleet that
// is being upgraded. `make test-released` runs it. The release comes from the clone's own history.
package released
