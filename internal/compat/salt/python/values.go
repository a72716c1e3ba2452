package python

import (
	"bytes"
	"encoding/json"

	"trueup/internal/compat/jinja"
)

// pairsKey holds the items of a dict that has keys other than strings, each as a list of two.
const pairsKey = jinja.Str("\x00pairs")

func encode(v jinja.Value) string { return jinja.JSON(withPairs(v, 0), jinja.JSONStyle{}) }

func withPairs(v jinja.Value, depth int) jinja.Value {
	switch v := v.(type) {
	case *jinja.List:
		list := jinja.NewList()
		for _, item := range v.Items {
			list.Items = append(list.Items, withPairs(item, jinja.Deeper(depth)))
		}
		return list
	case *jinja.Dict:
		plain := &jinja.Dict{}
		pairs := jinja.NewList()
		for key, item := range v.All() {
			item = withPairs(item, jinja.Deeper(depth))
			pairs.Items = append(pairs.Items, jinja.NewList(key, item))
			if _, isText := key.(jinja.Str); isText {
				plain.Set(key, item)
			}
		}
		if plain.Len() < v.Len() {
			return (&jinja.Dict{}).Set(pairsKey, pairs)
		}
		return plain
	}
	return v
}

func decode(text []byte) jinja.Value {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return next(decoder)
}

func next(decoder *json.Decoder) jinja.Value {
	token, err := decoder.Token()
	if err != nil {
		jinja.Fail("read Python's answer: %v", err)
	}
	switch token := token.(type) {
	case string:
		return jinja.Str(token)
	case bool:
		return jinja.Bool(token)
	case json.Number:
		if whole, err := token.Int64(); err == nil {
			return jinja.Int(whole)
		}
		fraction, _ := token.Float64() // one that is out of range is infinite, as in Python
		return jinja.Float(fraction)
	case json.Delim:
		return collection(decoder, token == '{')
	}
	return jinja.None
}

func collection(decoder *json.Decoder, isDict bool) jinja.Value {
	list := jinja.NewList()
	for decoder.More() {
		item := next(decoder)
		if isDict {
			item = jinja.NewList(item, next(decoder))
		}
		list.Items = append(list.Items, item)
	}
	_, _ = decoder.Token() // the closing bracket, or else the next value fails
	if !isDict {
		return list
	}
	dict := jinja.AsDict(list)
	if pairs := dict.Get(pairsKey); pairs != nil {
		return jinja.AsDict(pairs)
	}
	return dict
}
