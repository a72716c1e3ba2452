package git

import (
	"fmt"
	"strings"
)

// RefuseHiddenCommit returns an error if name, a branch or a tag at commit whose full name is ref, is also the
// short id of another commit. run runs git in a repository, and only the commits that this has are seen.
func RefuseHiddenCommit(run func(args ...string) (string, error), name, ref, commit string) error {
	ids, err := run("rev-parse", "--disambiguate="+name)
	if err != nil {
		return err
	}
	for id := range strings.FieldsSeq(ids) {
		kind, err := run("cat-file", "-t", id)
		if err != nil {
			return err
		}
		if kind == "commit" && id != commit {
			return fmt.Errorf("%s is both a ref and the start of another commit's id; write %s or %s", name, ref, id)
		}
	}
	return nil
}
