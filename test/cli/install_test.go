package cli

import (
	"os/exec"
	"strings"
	"testing"
)

// What make install leaves must work once its checkout is gone.
func TestInstallFromACheckout(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("sh", "-ec", `mkdir "$1/checkout"
tar -C ../.. -c --exclude ./.git --exclude ./bin --exclude ./dist . | tar -C "$1/checkout" -x
cd "$1"
make -C checkout install PREFIX="$1/local"
rm -r checkout
test -s local/share/man/man1/trueup.1
test -s local/share/doc/trueup/CHANGELOG.md
grep -q '^github.com/hashicorp/hcl/v2@.*: LICENSE$' local/share/doc/trueup/NOTICES.txt
echo 'file "made" { content = "by the installed one" }' > main.hcl
local/bin/trueup apply --state-dir state
cat made`, "install", t.TempDir())
	if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "by the installed one") {
		t.Fatalf("%v\n%s", err, out)
	}
}
