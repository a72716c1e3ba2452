package journal

import (
	"encoding/json"
	"errors"
	"fmt"

	"trueup/internal/statedir"
)

// SealRecord drops from the record of what is owned all that a sealed image must not keep.
func SealRecord(dir statedir.Dir) error {
	r := newRegister(nil)
	_, err := statedir.ReadLines(dir.Path(statedir.Owned), r.apply)
	if unlessMissing(err) != nil && !errors.Is(err, statedir.ErrDamaged) { // a damaged line is dropped
		return fmt.Errorf("read the record of what is owned: %w", err)
	}
	if !r.isBegun {
		return nil
	}
	for thing, o := range r.things {
		var was struct {
			Sealed json.RawMessage `json:"sealed"`
		}
		if json.Unmarshal(o.Was, &was) == nil && was.Sealed != nil { // not every type's is an object
			o.Was = was.Sealed
			r.things[thing] = o
		}
	}
	return r.write(dir)
}
