//go:build !linux

package datasource

import "errors"

func mount(string, func(string) error) error { return errors.ErrUnsupported }
