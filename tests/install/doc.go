// Package install installs this module as a user would. `make install-test` runs it.
package install
