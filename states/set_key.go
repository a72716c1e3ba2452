package states

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"trueup/states/internal/settings"
)

// SetKey is file_setting's edit, for a text in json, yaml or toml that is no file of the machine's. It
// gives one key a value, and with replacesMapping removes the key first, since mappings would be merged.
func SetKey(format, text string, key []string, value cty.Value, replacesMapping bool) (string, error) {
	for _, name := range slices.Backward(key) {
		value = cty.ObjectVal(map[string]cty.Value{name: value})
	}
	leaves, err := settings.Leaves(value)
	if err != nil {
		return "", err
	}
	if replacesMapping {
		leaves = slices.Insert(leaves, 0, settings.Setting{Key: key})
	}
	return settings.Apply(format, text, leaves)
}
