package fetch

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/url"
	"path"
	"strings"

	"trueup/internal/lang/lazy"
)

// Digest is a checksum. The zero Digest is none.
type Digest struct {
	Algorithm string `json:"algorithm"`
	Hex       string `json:"hex"`
}

// IsSet reports whether d is a checksum.
func (d Digest) IsSet() bool { return d.Hex != "" }

func (d Digest) String() string { return d.Algorithm + ":" + d.Hex }

// DigestOf reads a bare checksum, whose length tells its algorithm.
func DigestOf(digits string) (Digest, bool) {
	d := Digest{Hex: strings.ToLower(digits)}
	switch len(digits) {
	case 2 * md5.Size:
		d.Algorithm = "md5"
	case 2 * sha256.Size:
		d.Algorithm = "sha256"
	case 2 * sha512.Size:
		d.Algorithm = "sha512"
	}
	_, err := hex.DecodeString(digits)
	return d, d.Algorithm != "" && err == nil
}

// ParseDigest reads "sha256:…", "sha512:…" or "md5:…".
func ParseDigest(text string) (Digest, error) {
	algorithm, digits, _ := strings.Cut(strings.TrimSpace(text), ":")
	if d, ok := DigestOf(digits); ok && d.Algorithm == strings.ToLower(algorithm) {
		return d, nil
	}
	return Digest{}, errors.New(`a checksum is "sha256:" and 64 hex digits, "sha512:" and 128, "md5:" and 32, or the URL of a list of sums`)
}

// Sum hashes all that r holds.
func Sum(algorithm string, r io.Reader) (Digest, error) {
	var h hash.Hash
	switch algorithm {
	case "md5":
		h = md5.New()
	case "sha256":
		h = sha256.New()
	case "sha512":
		h = sha512.New()
	default:
		return Digest{}, fmt.Errorf("%q is not a checksum's algorithm", algorithm)
	}
	_, err := io.Copy(h, r)
	return Digest{Algorithm: algorithm, Hex: hex.EncodeToString(h.Sum(nil))}, err
}

// The two layouts of a list of sums: coreutils', in which a lone sum may have no name, and BSD's.
var (
	gnuSum = lazy.Regexp(`^([0-9A-Fa-f]+)(?:\s+\*?(.+))?$`)
	bsdSum = lazy.Regexp(`^[A-Z0-9-]+ ?\((.+)\) ?= ([0-9A-Fa-f]+)$`)
)

// FindSum picks the checksum of the file at any of the URLs out of a list of sums.
func FindSum(list string, urls []string) (Digest, error) {
	sums := parseSums(list)
	wanted := ""
	for _, address := range urls {
		u, err := url.Parse(address)
		if err != nil {
			continue
		}
		wanted = path.Base(u.Path)
		if d, ok := sumFor(sums, u.Path); ok {
			return d, nil
		}
	}
	// A lone sum without a name, or of standard input, is taken to be the file's.
	for _, nameless := range []string{"", "-"} {
		if d, ok := sums[nameless]; ok && len(sums) == 1 {
			return d, nil
		}
	}
	return Digest{}, fmt.Errorf("it has no checksum for %s", wanted)
}

// parseSums returns the strongest checksum that the list has for each name.
func parseSums(list string) map[string]Digest {
	sums := map[string]Digest{}
	for line := range strings.Lines(strings.TrimPrefix(list, "\ufeff")) {
		var digits, name string
		if m := gnuSum().FindStringSubmatch(strings.TrimSpace(line)); m != nil {
			digits = m[1]
			name = m[2]
		} else if m := bsdSum().FindStringSubmatch(strings.TrimSpace(line)); m != nil {
			name = m[1]
			digits = m[2]
		}
		if d, ok := DigestOf(digits); ok && len(d.Hex) > len(sums[name].Hex) {
			sums[name] = d
		}
	}
	return sums
}

// sumFor returns the checksum of the longest name that ends a URL's path, since a list may name both
// linux/tool and darwin/tool. Failing that, it takes the only name that has the same last element.
func sumFor(sums map[string]Digest, urlPath string) (Digest, bool) {
	var (
		longest  string
		sameBase []Digest
	)
	for name, d := range sums {
		if len(name) > len(longest) && strings.HasSuffix(urlPath, path.Clean("/"+name)) {
			longest = name
		}
		if path.Base(name) == path.Base(urlPath) {
			sameBase = append(sameBase, d)
		}
	}
	if longest != "" {
		return sums[longest], true
	}
	if len(sameBase) == 1 {
		return sameBase[0], true
	}
	return Digest{}, false
}
