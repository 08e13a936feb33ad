// Package objects tests a server's store of objects and a client's Object, in memory and on a fake clock.
package objects
