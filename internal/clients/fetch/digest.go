package fetch

import (
	"crypto"
	_ "crypto/md5" // each registers its hashes
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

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

// algorithms has each hash by its name.
var algorithms = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1, "sha224": crypto.SHA224, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

// DigestOf reads a bare checksum, whose length tells its algorithm.
func DigestOf(digits string) (Digest, bool) {
	d := Digest{Hex: strings.ToLower(digits)}
	for name, algorithm := range algorithms {
		if len(digits) == 2*algorithm.Size() {
			d.Algorithm = name
		}
	}
	_, err := hex.DecodeString(digits)
	return d, d.Algorithm != "" && err == nil
}

// ParseDigest reads the name of an algorithm, a colon and the digits.
func ParseDigest(text string) (Digest, error) {
	algorithm, digits, _ := strings.Cut(strings.TrimSpace(text), ":")
	if d, ok := DigestOf(digits); ok && d.Algorithm == strings.ToLower(algorithm) {
		return d, nil
	}
	return Digest{}, errors.New(`a checksum is "sha256:" and 64 hex digits, the like for sha512, sha384, sha224, sha1 or md5, or the URL of a list of sums`)
}

// Sum hashes all that r holds.
func Sum(algorithm string, r io.Reader) (Digest, error) {
	if algorithms[algorithm] == 0 {
		return Digest{}, fmt.Errorf("%q is not a checksum's algorithm", algorithm)
	}
	h := algorithms[algorithm].New()
	_, err := io.Copy(h, r)
	return Digest{Algorithm: algorithm, Hex: hex.EncodeToString(h.Sum(nil))}, err
}

// The layouts of a list of sums: coreutils', in which a lone sum may have no name; BSD's; and gpg's, which
// has groups of digits over several lines.
var (
	gnuSum = lazy.Regexp(`^([0-9A-Fa-f]+)(?:\s+\*?(.+))?$`)
	bsdSum = lazy.Regexp(`^([\w-]+) ?\((.+)\) ?= ?([0-9A-Fa-f]+)$`)
	gpgSum = lazy.Regexp(`(?m)^(?:(\S.*?):\s+)?(?:(\w+) = +)?([0-9A-F]{2,8}(?:(?: +|\r?\n +)[0-9A-F]{2,8}){3,})[ \r]*$`)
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

var anySum = lazy.Regexp(`(?i)(?:^|[^a-z0-9])([a-f0-9]{32,128})(?:$|[^a-z0-9])`)

// FindSumByNames returns the checksum in the first line that has one of the names, or a path that ends in one.
// An earlier name wins. If no line has any, it returns the first checksum of all.
func FindSumByNames(list string, names []string) (Digest, error) {
	var best Digest
	rank := len(names) + 1
	for line := range strings.Lines(list) {
		found := anySum().FindStringSubmatch(line)
		if found == nil {
			continue
		}
		words := strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(" \t\r\n*()", c) })
		at := slices.IndexFunc(names, func(name string) bool {
			return slices.ContainsFunc(words, func(word string) bool { return strings.HasSuffix("/"+word, "/"+name) })
		})
		if at < 0 {
			at = len(names)
		}
		if digest, ok := DigestOf(found[1]); ok && at < rank {
			best = digest
			rank = at
		}
	}
	if !best.IsSet() {
		return best, errors.New("it has no checksum")
	}
	return best, nil
}

// parseSums returns the strongest checksum that the list has for each name.
func parseSums(list string) map[string]Digest {
	sums := map[string]Digest{}
	add := func(name, algorithm, digits string) {
		d, ok := DigestOf(strings.Join(strings.Fields(digits), ""))
		algorithm = strings.NewReplacer("sha2-", "sha", "-", "").Replace(strings.ToLower(algorithm))
		if ok && (algorithm == "" || algorithm == d.Algorithm) && len(d.Hex) > len(sums[name].Hex) {
			sums[name] = d
		}
	}
	list, _, _ = transform.String(unicode.BOMOverride(transform.Nop), list) // what cannot be decoded names no file
	for line := range strings.Lines(list) {
		if m := gnuSum().FindStringSubmatch(strings.TrimSpace(line)); m != nil {
			add(m[2], "", m[1])
		} else if m := bsdSum().FindStringSubmatch(strings.TrimSpace(line)); m != nil {
			add(m[2], m[1], m[3])
		}
	}
	for _, m := range gpgSum().FindAllStringSubmatch(list, -1) {
		add(m[1], m[2], m[3])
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
