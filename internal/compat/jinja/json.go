package jinja

import (
	"encoding/json"
	"strconv"
	"strings"
)

// FromJSON reads a document as Python's json.loads does: keys keep their order, and whole numbers their digits.
func FromJSON(text string) Value {
	var checked json.RawMessage
	if err := json.Unmarshal([]byte(text), &checked); err != nil {
		Fail("it is not JSON: %v", err)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return nextJSON(decoder)
}

// nextJSON reads one value of a document that is known to be valid.
func nextJSON(decoder *json.Decoder) Value {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case bool:
		return Bool(token)
	case string:
		return Str(token)
	case json.Number:
		if !strings.ContainsAny(token.String(), ".eE") {
			return parseNumber(token.String())
		}
		number, _ := strconv.ParseFloat(token.String(), 64) // one that is too large is infinite
		return Float(number)
	case json.Delim:
		defer func() { _, _ = decoder.Token() }() // the closing bracket
		if token == '[' {
			list := NewList()
			for decoder.More() {
				list.Items = append(list.Items, nextJSON(decoder))
			}
			return list
		}
		dict := &Dict{}
		for decoder.More() {
			dict.Set(nextJSON(decoder), nextJSON(decoder))
		}
		return dict
	}
	return None
}
