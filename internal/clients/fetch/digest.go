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

// DigestOf tells the algorithm by the length.
func DigestOf(digits string) (Digest, bool) {
	algorithm := map[int]string{32: "md5", 64: "sha256", 128: "sha512"}[len(digits)]
	_, err := hex.DecodeString(digits)
	return Digest{algorithm, strings.ToLower(digits)}, algorithm != "" && err == nil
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
	h := map[string]func() hash.Hash{"md5": md5.New, "sha256": sha256.New, "sha512": sha512.New}[algorithm]()
	_, err := io.Copy(h, r)
	return Digest{algorithm, hex.EncodeToString(h.Sum(nil))}, err
}

// The two layouts of a list of sums: coreutils', in which a lone sum may have no name, and BSD's.
var (
	gnuSum = lazy.Regexp(`^([0-9A-Fa-f]+)(?:\s+\*?(.+))?$`)
	bsdSum = lazy.Regexp(`^[A-Z0-9-]+ ?\((.+)\) ?= ([0-9A-Fa-f]+)$`)
)

// FindSum picks the checksum of the file at any of the URLs out of a list of sums.
func FindSum(list string, urls []string) (Digest, error) {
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
	wanted := ""
	for _, address := range urls {
		u, err := url.Parse(address)
		if err != nil {
			continue
		}
		wanted = path.Base(u.Path)
		// A list may name linux/tool and darwin/tool: the longest that ends the URL's path is meant.
		var best string
		var sameBase []Digest
		for name, d := range sums {
			if name != "" && strings.HasSuffix(u.Path, path.Clean("/"+name)) && len(name) > len(best) {
				best = name
			} else if path.Base(name) == wanted {
				sameBase = append(sameBase, d)
			}
		}
		if best != "" {
			return sums[best], nil
		}
		if len(sameBase) == 1 {
			return sameBase[0], nil
		}
	}
	for _, nameless := range []string{"", "-"} {
		if d, ok := sums[nameless]; ok && len(sums) == 1 {
			return d, nil
		}
	}
	return Digest{}, fmt.Errorf("it has no checksum for %s", wanted)
}
