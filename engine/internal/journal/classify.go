package journal

import "slices"

// Classify records that paths hold a secret.
func (j *Journal) Classify(paths []string) error {
	paths = slices.DeleteFunc(slices.Clone(paths), j.HoldsSecret)
	if len(paths) == 0 {
		return nil
	}
	return j.write(entry{Secret: paths}, true)
}
