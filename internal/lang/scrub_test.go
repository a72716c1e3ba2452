package lang

import (
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

func knowing(secret string) *Secrets {
	s := NewSecrets()
	s.Mark(cty.StringVal(secret))
	return s
}

func TestScrubFindsEscapedForms(t *testing.T) {
	const secret = "p@ss w/örd+\"<😀>"
	for _, form := range []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), strings.ToLower(url.QueryEscape(secret)),
		"p%40ss%20w/%C3%B6rd%2B%22%3C%F0%9F%98%80%3E",
		`p@ss w/örd+\"<😀>`, `p@ss w\/\u00f6rd+\"\u003c\ud83d\ude00\u003E`, strings.Trim(strconv.QuoteToASCII(secret), `"`),
		base64.StdEncoding.EncodeToString([]byte(secret)),
	} {
		if got := knowing(secret).Scrub("it is " + form + "."); !strings.HasPrefix(got, "it is (sensitive)") || len(got) > len("it is (sensitive)ab.") {
			t.Errorf("%s becomes %s", form, got)
		}
	}
}

func TestScrubFindsBase64AtAnyPlace(t *testing.T) {
	const secret = "correct???horse>>>battery"
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for _, before := range []string{"", "u", "u:", "us:"} {
			for _, after := range []string{"", "\n", "ab"} {
				text := encoding.EncodeToString([]byte(before + secret + after))
				for _, shown := range []string{text, text[:20] + "\n" + text[20:]} {
					got := knowing(secret).Scrub(shown)
					if left := strings.Replace(got, Redacted, "", 1); len(left) > 7 {
						t.Errorf("%q becomes %q", shown, got)
					}
				}
			}
		}
	}
}

func TestScrubFindsThePartsOfAURL(t *testing.T) {
	s := knowing("https://deploy:p%40ss@files.example.com:8443/t0ken8f3a/bin?key=k3y9&v=1#anchor77")
	for text, want := range map[string]string{
		"get https://files.example.com:8443/t0ken8f3a/bin": "get https://(sensitive)",
		"lookup files.example.com: no such host":           "lookup (sensitive): no such host",
		"deploy may not use p@ss":                          "(sensitive) may not use (sensitive)",
		"no t0ken8f3a, k3y9 or anchor77":                   "no (sensitive), (sensitive) or (sensitive)",
		"/usr/bin has 1 key, by https":                     "/usr/bin has 1 key, by https",
	} {
		if got := s.Scrub(text); got != want {
			t.Errorf("%q becomes %q", text, got)
		}
	}
}
