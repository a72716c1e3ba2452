package sources

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/lang/lazy"
)

// address is a source taken apart: URL//subdir?ref=…, or for an archive URL//subdir?checksum=….
type address struct {
	url, subdir, ref, checksum string
	isArchive                  bool
}

var (
	archiveName = lazy.Regexp(`\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz|zst))$`)
	refName     = lazy.Regexp(`^[^\s~^:?*\[\\+-][^\s~^:?*\[\\]*$`)
)

// Place returns what stays of a source from one revision to the next. It has no login, and no query that could hold one.
func Place(source string) string {
	place, _, _ := strings.Cut(strings.TrimPrefix(source, "git::"), "?")
	if u, err := url.Parse(place); err == nil && u.User != nil {
		u.User = nil
		place = u.String()
	}
	return place
}

func parse(source, checksum string) (a address, err error) {
	rest, isGit := strings.CutPrefix(source, "git::")
	rest, query, _ := strings.Cut(rest, "?")
	start := 0
	if scheme := strings.Index(rest, "://"); scheme >= 0 {
		start = scheme + len("://")
	}
	a.url = rest
	a.checksum = checksum
	if strings.Contains(rest[start:], "//") {
		cut := start + strings.Index(rest[start:], "//")
		a.url = rest[:cut]
		a.subdir = strings.Trim(rest[cut:], "/")
	}
	// The rest of the query stays as it is written, since a signature may cover it.
	var others []string
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		value, err = url.PathUnescape(value)
		if err != nil {
			return a, errors.New("its query is not valid")
		}
		switch name {
		case "":
		case "ref":
			a.ref = value
			if !refName().MatchString(value) {
				return a, fmt.Errorf("ref=%s is not a branch, a tag or a commit", value)
			}
		case "checksum":
			a.checksum = value
			if checksum != "" && checksum != value {
				return a, errors.New("it is given two checksums")
			}
		default:
			others = append(others, pair)
		}
	}
	if a.subdir != "" && !filepath.IsLocal(a.subdir) {
		return a, fmt.Errorf("//%s leads out of it", a.subdir)
	}
	a.isArchive = !isGit && (archiveName().MatchString(a.url) || (a.checksum != "" && !strings.HasSuffix(a.url, ".git")))
	if !a.isArchive {
		return a, a.checkGit(others)
	}
	if others != nil {
		a.url += "?" + strings.Join(others, "&")
	}
	return a, a.checkArchive()
}

func (a address) checkGit(query []string) error {
	if u, err := url.Parse(a.url); err == nil && u.User != nil {
		if _, has := u.User.Password(); has {
			return errors.New("a password here would show in the process list; use git's credential helper, or an SSH key")
		}
	}
	switch {
	case query != nil:
		name, _, _ := strings.Cut(query[0], "=")
		return fmt.Errorf("a git URL takes ?ref=, and not %s", name)
	case a.checksum != "":
		return errors.New("a checksum is for an archive; to pin a git source, give a commit as its ref")
	case a.url == "" || a.url[0] == '-':
		return errors.New("it is not a git URL")
	}
	return nil
}

func (a address) checkArchive() (err error) {
	switch {
	case a.ref != "":
		return errors.New("a ref is for git, and this is an archive")
	case a.checksum == "":
		return errors.New("an archive needs a checksum: sha256:…, or the URL of a list of sums")
	case strings.Contains(a.checksum, "://"):
		err = fetch.CheckURL(a.checksum)
	default:
		_, err = fetch.ParseDigest(a.checksum)
	}
	return errors.Join(fetch.CheckURL(a.url), err)
}

// key names all that is kept of the source. Its subdirectories share that.
func (a address) key() string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(a.url+"\n"+a.ref+"\n"+a.checksum)))
}

// String leaves out what may be a token.
func (a address) String() string {
	text := a.url
	if strings.HasPrefix(text, "http") {
		text = fetch.Show(text)
	}
	if a.ref != "" {
		text += "?ref=" + a.ref
	}
	return text
}
