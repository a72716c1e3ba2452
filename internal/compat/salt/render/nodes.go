package render

import (
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// NodeOf returns a value as if it had been written in the place of another node.
func NodeOf(place *yaml11.Node, v jinja.Value) *yaml11.Node { return nodeOf(place, v, 0) }

func nodeOf(place *yaml11.Node, v jinja.Value, depth int) *yaml11.Node {
	switch v := v.(type) {
	case jinja.Str:
		return place.Like(yaml11.String, string(v))
	case jinja.Bool:
		return place.Like(yaml11.Bool, jinja.Text(v))
	case jinja.Int:
		return place.Like(yaml11.Int, jinja.Text(v))
	case jinja.Float:
		return place.Like(yaml11.Float, jinja.Text(v))
	case *jinja.List:
		list := place.Like(yaml11.List, "")
		for _, item := range v.Items {
			list.Items = append(list.Items, nodeOf(place, item, jinja.Deeper(depth)))
		}
		return list
	case *jinja.Dict:
		mapping := place.Like(yaml11.Map, "")
		for key, item := range v.All() {
			mapping.Pairs = append(mapping.Pairs, yaml11.Pair{Key: nodeOf(place, key, depth), Value: nodeOf(place, item, jinja.Deeper(depth))})
		}
		return mapping
	}
	return place.Like(yaml11.Null, "")
}
