//go:build !linux

package network

import "errors"

// Rename works on Linux alone.
func Rename(string, string) error { return errors.ErrUnsupported }
