package usertype

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
)

// difference is an argument that the thing does not have, with the lines of a diff that show how.
type difference struct{ name, lines string }

// differences compares the arguments with what the read command has printed, and those that it leaves
// out with what was last applied. An argument that is null is left alone.
func (t *thing) differences(last applied) (found []difference, err error) {
	for _, a := range t.def.Arguments {
		want := t.value(a.Name)
		if want.IsNull() {
			continue
		}
		line := func(sign string, v cty.Value) string {
			if a.Sensitive || want.secret || (sign == "-" && slices.Contains(last.Secret, a.Name)) {
				return sign + a.Name + " = " + lang.Redacted + "\n"
			}
			return sign + a.Name + " = " + spell(v) + "\n"
		}
		have, isPrinted := t.printed(a.Name)
		var before string
		switch {
		case t.present.IsNull():
		case isPrinted && !fits(have, a.Type):
			return nil, t.wrongType(a.Name, a.Type)
		case isPrinted && matches(want.Value, have, a.Type):
			continue
		case isPrinted:
			before = line("-", have)
		case a.Identity:
			continue
		case slices.Contains(last.Printed, a.Name):
			before = "-" + a.Name + " = (not set)\n"
		case t.wasApplied(last, a.Name):
			continue
		case last.Hashes[a.Name] == nil:
			before = "-" + a.Name + " = (not known: it cannot be read, and was not applied from here)\n"
		default:
			before = "-" + a.Name + " = (another value, which cannot be read)\n"
		}
		found = append(found, difference{name: a.Name, lines: before + line("+", want.Value)})
	}
	return found, nil
}

// fits reports whether a printed value has the shape of an argument's type. What is within a collection is left to matches.
func fits(have cty.Value, declared cty.Type) bool {
	switch {
	case have.IsNull() || declared == cty.DynamicPseudoType:
		return true
	case declared.IsPrimitiveType():
		_, err := convert.Convert(have, declared)
		return err == nil && !losesDigits(have, declared)
	case declared.IsObjectType() || declared.IsMapType():
		return lang.IsMapping(have)
	}
	return lang.IsSequence(have)
}

// matches reports whether a printed value is the wanted one. A scalar may be printed as a string, a set
// in any order, and an object with more attributes than its declared type has. A null attribute is left alone.
func matches(want, have cty.Value, declared cty.Type) bool {
	switch {
	case want.IsNull() || have.IsNull():
		return want.IsNull() && have.IsNull()
	case lang.IsMapping(want):
		return lang.IsMapping(have) && mappingMatches(want.AsValueMap(), have.AsValueMap(), declared)
	case want.Type().IsSetType():
		return lang.IsSequence(have) && setMatches(want, have, declared)
	case lang.IsSequence(want):
		if !lang.IsSequence(have) || want.LengthInt() != have.LengthInt() {
			return false
		}
		items := have.AsValueSlice()
		for i, item := range want.AsValueSlice() {
			if !matches(item, items[i], itemType(declared)) {
				return false
			}
		}
		return true
	}
	converted, err := convert.Convert(have, want.Type())
	return err == nil && converted.Equals(want).True() && !losesDigits(have, want.Type())
}

// losesDigits reports whether a fraction is printed for a string, so that 1.10 cannot be told from 1.1.
func losesDigits(have cty.Value, want cty.Type) bool {
	return want == cty.String && have.Type() == cty.Number && !have.AsBigFloat().IsInt()
}

func itemType(declared cty.Type) cty.Type {
	if declared.IsCollectionType() {
		return declared.ElementType()
	}
	return cty.DynamicPseudoType
}

func mappingMatches(want, have map[string]cty.Value, declared cty.Type) bool {
	for key, item := range want {
		inner := itemType(declared)
		if declared.IsObjectType() {
			inner = declared.AttributeType(key)
		}
		if other, isPrinted := have[key]; !item.IsNull() && (!isPrinted || !matches(item, other, inner)) {
			return false
		}
	}
	for key, item := range have {
		if _, isWanted := want[key]; !isWanted && !item.IsNull() && !declared.IsObjectType() {
			return false
		}
	}
	return true
}

func setMatches(want, have cty.Value, declared cty.Type) bool {
	if want.Type().ElementType().IsPrimitiveType() {
		converted, err := convert.Convert(have, want.Type())
		return err == nil && converted.RawEquals(want)
	}
	wanted := want.AsValueSlice()
	printed := have.AsValueSlice()
	for _, item := range wanted {
		if !slices.ContainsFunc(printed, func(other cty.Value) bool { return matches(item, other, itemType(declared)) }) {
			return false
		}
	}
	for _, other := range printed {
		if !slices.ContainsFunc(wanted, func(item cty.Value) bool { return matches(item, other, itemType(declared)) }) {
			return false
		}
	}
	return true
}
