package lang

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// EncodeJSON writes a value that is known and has no marks. Its strings keep their bytes.
func EncodeJSON(v cty.Value) (json.RawMessage, error) {
	encoded, err := ctyjson.SimpleJSONValue{Value: v}.MarshalJSON()
	// These are escaped for the sake of HTML, and only get in a reader's way.
	return []byte(strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(Exact(string(encoded)))), err
}

// DecodeJSON reads one JSON value. Unlike cty's own decoder, it does not normalise strings.
func DecodeJSON(text []byte) (cty.Value, error) {
	text = bytes.TrimSpace(text)
	if !utf8.Valid(text) || !json.Valid(text) {
		return cty.NilVal, errors.New("it is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decodeJSON(decoder)
}

func decodeJSON(decoder *json.Decoder) (cty.Value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return ExactString(token), nil
	case bool:
		return cty.BoolVal(token), nil
	case json.Number:
		return cty.ParseNumberVal(token.String())
	case json.Delim:
		return decodeJSONCollection(decoder, token == '{')
	}
	return cty.NullVal(cty.DynamicPseudoType), err
}

func decodeJSONCollection(decoder *json.Decoder, isObject bool) (cty.Value, error) {
	var items []cty.Value
	for decoder.More() {
		item, err := decodeJSON(decoder)
		if err != nil {
			return cty.NilVal, err
		}
		items = append(items, item)
	}
	_, err := decoder.Token()
	if !isObject {
		return cty.TupleVal(items), err
	}
	fields := map[string]cty.Value{}
	for i := 0; i < len(items); i += 2 {
		fields[items[i].AsString()] = items[i+1]
	}
	return cty.ObjectVal(fields), err
}
