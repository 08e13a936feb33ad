// Package fleet tests how a gateway and a client route over replicas: by model, by conversation and by health.
package fleet
