package inventory

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/lang"
)

// Leaf is a value that no merge takes apart, and where it came from. Its JSON is what `trueup values` prints.
type Leaf struct {
	// Path is the variable's name, and the keys within it.
	Path      []string        `json:"path"`
	Value     json.RawMessage `json:"value"`
	Sensitive bool            `json:"sensitive"`
	Origin    string          `json:"origin"`
	File      string          `json:"file,omitempty"`
	Line      int             `json:"line,omitempty"`
}

// Name spells the path as a state would after "var.".
func (l Leaf) Name() string {
	var name strings.Builder
	for _, key := range l.Path {
		if hclsyntax.ValidIdentifier(key) {
			name.WriteString("." + key)
		} else {
			name.WriteString("[" + strconv.Quote(key) + "]")
		}
	}
	return strings.TrimPrefix(name.String(), ".")
}

// Explain merges the layers, and says of each leaf which layer it is from. Secrets are left out.
func (r *Reader) Explain(layers []Given) []Leaf {
	leaves := []Leaf{}
	var walk func(path []string, v cty.Value)
	walk = func(path []string, v cty.Value) {
		if plain, marks := v.Unmark(); lang.IsMapping(plain) && plain.LengthInt() > 0 && len(marks) == 0 {
			for key, item := range plain.Elements() {
				walk(append(slices.Clip(path), key.AsString()), item)
			}
			return
		}
		encoded, _ := ctyjson.SimpleJSONValue{Value: r.secrets.Redact(v)}.MarshalJSON() // it is known, and has no marks left
		leaf := Leaf{Path: path, Value: encoded, Sensitive: lang.IsSensitive(v)}
		for _, given := range layers {
			if given.Name == path[0] && holds(given.Value, path[1:]) {
				leaf.Origin = given.Origin
				leaf.File = r.files.DisplayPath(given.Range.Filename)
				leaf.Line = given.Range.Start.Line
			}
		}
		leaves = append(leaves, leaf)
	}
	for _, entry := range Merge(layers) {
		walk([]string{entry.Name}, entry.Value)
	}
	return leaves
}

func holds(v cty.Value, path []string) bool {
	v, _ = v.Unmark()
	if len(path) == 0 {
		return true
	}
	if !lang.IsMapping(v) {
		return false
	}
	inner, ok := v.AsValueMap()[path[0]]
	return ok && holds(inner, path[1:])
}
