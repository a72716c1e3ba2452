package lang

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"math/big"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

// digest is a hash and its spelling. Each gives a function of a string and one of a file.
type digest struct {
	start func() hash.Hash
	spell func([]byte) string
}

func digests() map[string]digest {
	return map[string]digest{
		"md5":          {start: md5.New, spell: hex.EncodeToString},
		"sha1":         {start: sha1.New, spell: hex.EncodeToString},
		"sha256":       {start: sha256.New, spell: hex.EncodeToString},
		"sha512":       {start: sha512.New, spell: hex.EncodeToString},
		"base64sha256": {start: sha256.New, spell: base64.StdEncoding.EncodeToString},
		"base64sha512": {start: sha512.New, spell: base64.StdEncoding.EncodeToString},
	}
}

func (d digest) of(r io.Reader) (string, error) {
	h := d.start()
	_, err := io.Copy(h, r)
	return d.spell(h.Sum(nil)), err
}

func encodingFunctions() functions {
	table := functions{
		"base64encode":     ofString("string", func(text string) (string, error) { return base64.StdEncoding.EncodeToString([]byte(text)), nil }),
		"base64decode":     ofString("string", decodeBase64),
		"urlencode":        ofString("string", func(text string) (string, error) { return url.QueryEscape(text), nil }),
		"base64gzip":       ofString("string", base64Gzip),
		"textencodebase64": inCharset(encodeText),
		"textdecodebase64": inCharset(decodeText),
		"tomlencode":       ofKnown(param("value", cty.DynamicPseudoType), nil, encodeTOML),
		"tomldecode": ofStrings(cty.DynamicPseudoType, []string{"string"}, func(args []string) (cty.Value, error) {
			return decodeTOML([]byte(args[0]))
		}),
	}
	for name, d := range digests() {
		table[name] = ofString("string", func(text string) (string, error) { return d.of(strings.NewReader(text)) })
	}
	return table
}

func decodeBase64(text string) (string, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return "", errors.New("it is not valid base64")
	}
	if !utf8.Valid(data) {
		return "", errors.New("what it decodes to is not UTF-8; for other bytes, use content_base64")
	}
	return string(data), nil
}

func base64Gzip(text string) (string, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := io.WriteString(w, text); err != nil {
		return "", err
	}
	if err := w.Close(); err != nil {
		return "", err
	}
	return base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}

func encodeText(text string, charset encoding.Encoding) (string, error) {
	encoded, err := charset.NewEncoder().Bytes([]byte(text))
	return base64.StdEncoding.EncodeToString(encoded), err
}

func decodeText(text string, charset encoding.Encoding) (string, error) {
	encoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return "", err
	}
	return charset.NewDecoder().String(string(encoded))
}

// inCharset makes a function of a string and the name of a character encoding.
func inCharset(impl func(text string, charset encoding.Encoding) (string, error)) function.Function {
	return ofStrings(cty.String, []string{"string", "encoding"}, func(args []string) (cty.Value, error) {
		charset, err := ianaindex.IANA.Encoding(args[1])
		if err != nil || charset == nil {
			return cty.NilVal, function.NewArgErrorf(1, "%q is not a known character encoding", args[1])
		}
		text, err := impl(args[0], charset)
		return ExactString(text), err
	})
}

func encodeTOML(args []cty.Value) (cty.Value, error) {
	if !IsMapping(args[0]) {
		return cty.NilVal, function.NewArgErrorf(0, "a TOML document is an object")
	}
	document, err := toPlain(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	text, err := toml.Marshal(document)
	return cty.StringVal(string(text)), err
}

// toPlain converts a value for the TOML encoder. TOML has no null, so a null attribute is left out.
func toPlain(v cty.Value) (any, error) {
	switch {
	case v.IsNull():
		return nil, errors.New("TOML has no null, so a list cannot hold one")
	case v.Type() == cty.String:
		return v.AsString(), nil
	case v.Type() == cty.Bool:
		return v.True(), nil
	case v.Type() == cty.Number:
		if whole, accuracy := v.AsBigFloat().Int64(); accuracy == big.Exact {
			return whole, nil
		}
		fraction, _ := v.AsBigFloat().Float64()
		return fraction, nil
	case IsSequence(v):
		list := []any{}
		for _, item := range v.Elements() {
			converted, err := toPlain(item)
			if err != nil {
				return nil, err
			}
			list = append(list, converted)
		}
		return list, nil
	}
	table := map[string]any{}
	for key, item := range v.Elements() {
		if item.IsNull() {
			continue
		}
		var err error
		table[key.AsString()], err = toPlain(item)
		if err != nil {
			return nil, err
		}
	}
	return table, nil
}
