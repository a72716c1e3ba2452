//go:build !linux

package push

import (
	"errors"
	"os"
)

// openTerminal is only for targets, which are Linux.
func openTerminal() (master, terminal *os.File, err error) { return nil, nil, errors.ErrUnsupported }
