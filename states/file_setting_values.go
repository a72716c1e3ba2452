package states

import (
	"errors"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/resource"
	"trueup/states/internal/settings"
)

// settingValues is the leaves of a nested object.
type settingValues []settings.Setting

func (*settingValues) Syntax() string { return "object" }

func (*settingValues) DecodesInPart() {}

func (s *settingValues) Decode(v cty.Value, _ resource.Origin) (err error) {
	*s, err = settings.Leaves(v)
	return err
}

// settingKeys is a list of keys. One that has a late name is left out until that is known.
type settingKeys []settings.Key

func (*settingKeys) Syntax() string { return "list" }

func (*settingKeys) DecodesInPart() {}

func (s *settingKeys) Decode(v cty.Value, from resource.Origin) error {
	if !v.Type().IsTupleType() && !v.Type().IsListType() && !v.Type().IsSetType() {
		return errors.New("it must be a list of keys")
	}
	for _, item := range v.Elements() {
		if item.IsNull() || !item.IsWhollyKnown() {
			continue
		}
		var names resource.Strings
		if err := names.Decode(item, from); err != nil || len(names) == 0 {
			return errors.New("a key is a dotted path, or a list of names")
		}
		if item.Type() == cty.String {
			names = strings.Split(names[0], ".")
		}
		*s = append(*s, settings.Key(names))
	}
	return nil
}

// settingWords is the keys whose words are changed.
type settingWords []settings.Setting

func (*settingWords) Syntax() string { return "object" }

func (*settingWords) DecodesInPart() {}

func (s *settingWords) Decode(v cty.Value, _ resource.Origin) (err error) {
	*s, err = settings.WordLeaves(v)
	return err
}
