// Package proxy restarts servers behind HAProxy, with the configuration that the manual shows.
package proxy
