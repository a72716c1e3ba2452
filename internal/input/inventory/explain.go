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
	// Fault says why no variable can take the value, which is then null.
	Fault  string `json:"fault,omitempty"`
	Origin string `json:"origin"`
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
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
	for _, entry := range Merge(layers) {
		leaves = append(leaves, r.leavesOf([]string{entry.Name}, entry.Value, layers)...)
	}
	return leaves
}

// leavesOf returns the leaves of the merged value at a path. A sensitive mapping is one leaf.
func (r *Reader) leavesOf(path []string, v cty.Value, layers []Given) []Leaf {
	if v.IsMarked() || !lang.IsMapping(v) || v.LengthInt() == 0 {
		return []Leaf{r.leaf(path, v, layers)}
	}
	var leaves []Leaf
	for key, item := range v.Elements() {
		inner := slices.Concat(path, []string{key.AsString()})
		leaves = append(leaves, r.leavesOf(inner, item, layers)...)
	}
	return leaves
}

// leaf describes a value as coming from the last layer that has its path.
func (r *Reader) leaf(path []string, v cty.Value, layers []Given) Leaf {
	encoded, _ := ctyjson.SimpleJSONValue{Value: r.secrets.Redact(v)}.MarshalJSON() // it is known, and has no marks left
	leaf := Leaf{Path: path, Value: encoded, Sensitive: lang.IsSensitive(v)}
	for _, given := range layers {
		if given.Name == path[0] && hasPath(given.Value, path[1:]) {
			leaf.Fault = given.Fault
			leaf.Origin = given.Origin
			leaf.File = r.files.DisplayPath(given.Range.Filename)
			leaf.Line = given.Range.Start.Line
		}
	}
	return leaf
}

func hasPath(v cty.Value, path []string) bool {
	v, _ = v.Unmark()
	if len(path) == 0 {
		return true
	}
	if !lang.IsMapping(v) {
		return false
	}
	inner, ok := v.AsValueMap()[path[0]]
	return ok && hasPath(inner, path[1:])
}
