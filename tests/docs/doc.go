// Package docs keeps the manual true: its code compiles, and its links and commands exist.
package docs
