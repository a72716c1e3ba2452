package lang

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/go-version"

	"trueup/internal/lang/lazy"
)

// nextRelease is what a build counts as that has no release's tag.
const nextRelease = "0.2.0"

// release is set by the linker, to a tag such as v1.2.3 or to a commit.
var release string

var releaseTag = lazy.Regexp(`^v?(\d+\.\d+(?:\.\d+)?)`)

// Release returns trueup's version, which starts with the number that required_version is compared with.
func Release() string {
	if releaseTag().MatchString(release) {
		return release
	}
	return nextRelease + "+" + cmp.Or(release, "devel")
}

// IsRelease reports whether trueup's version meets a constraint such as ">= 1.2".
func IsRelease(constraint string) (bool, error) {
	wanted, err := version.NewConstraint(constraint)
	if err != nil {
		return false, fmt.Errorf(`%w; write one like ">= %s"`, err, nextRelease)
	}
	own, err := version.NewVersion(releaseTag().FindStringSubmatch(Release())[1])
	return err == nil && wanted.Check(own), err
}
