// Package proxytest restarts servers behind HAProxy, with the configuration that the manual shows.
package proxytest
