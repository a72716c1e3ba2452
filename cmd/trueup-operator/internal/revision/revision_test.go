package revision

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

func TestGitGivesThePasswordOnlyToTheSourcesServer(t *testing.T) {
	b := &builder{dir: t.TempDir()}
	b.State = &api.NodeState{Spec: api.NodeStateSpec{Source: api.Source{URL: "git::https://git.example.com:8443/states.git//node?ref=main"}}}
	b.Login = map[string][]byte{"username": []byte("ci\n"), "password": []byte("a $b 'c\n")}
	env, err := b.logIn()
	if err != nil {
		t.Fatal(err)
	}
	for server, isGiven := range map[string]bool{"git.example.com:8443": true, "other.example.com": false} {
		git := exec.Command("git", "credential", "fill")
		git.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}, env...)
		git.Stdin = strings.NewReader("protocol=https\nhost=" + server + "\n")
		out, _ := git.CombinedOutput() // it fails where it has no password
		if strings.Contains(string(out), "username=ci\npassword=a $b 'c\n") != isGiven {
			t.Errorf("for %s, git says:\n%s", server, out)
		}
	}
}
