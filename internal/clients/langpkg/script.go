package langpkg

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"trueup/internal/host"
)

var (
	//go:embed pip.py
	pipScript string
	//go:embed npm.js
	npmScript string
	//go:embed gem.rb
	gemScript string
)

// ErrNoTool means that the language is installed, and its package manager is not.
var ErrNoTool = errors.New("the package manager is not installed")

// request is what a script is given. Its action is "inspect" or "change".
type request struct {
	Query
	Action string `json:"action"`
	Script string `json:"script"`
}

// answer is the last line that a script prints for "inspect".
type answer struct {
	NoTool   bool     `json:"no_tool"`
	Statuses []Status `json:"statuses"`
	// Root is the directory that holds the packages. The answer holds while it and those in Watch are untouched.
	Root  string   `json:"root"`
	Watch []string `json:"watch"`
}

// command returns the process that carries out an action.
func (q Query) command(h *host.Reader, action string) (host.Command, error) {
	r := request{Query: q, Action: action}
	r.Place.Program = h.Which(q.Place.Program)
	var cmd host.Command
	switch q.Place.Tool {
	case Pip:
		r.Script = pipScript
		isolation := "-I"
		if q.Place.Dir == "" && q.Place.User != "" { // their own packages count
			isolation = "-E"
		}
		cmd = host.Tool(r.Place.Program, isolation, "-B", "-c", `import json, sys; request = json.load(sys.stdin); exec(request["script"])`)
	case Npm:
		r.Script = npmScript
		cmd = host.Tool(nodeBeside(h, r.Place.Program), "-e", `const request = JSON.parse(fs.readFileSync(0)); eval(request.script)`)
	case Gem:
		r.Script = gemScript
		cmd = host.Tool(r.Place.Program, "-rjson", "-e", `REQUEST = JSON.parse(STDIN.read); eval(REQUEST["script"])`)
	}
	cmd.User = q.Place.User
	cmd.Dir = "/"
	cmd.Env["LC_ALL"] = "C.UTF-8"
	maps.Copy(cmd.Env, q.Options.Env)
	input, err := json.Marshal(r)
	cmd.Stdin = string(input)
	return cmd, err
}

// nodeBeside returns the node that belongs to an npm.
func nodeBeside(h *host.Reader, npm string) string {
	node := npm[:strings.LastIndex(npm, "/")+1] + "node"
	if found, _ := h.Exists(node); found { // if it cannot be seen, it cannot be run
		return node
	}
	return "node"
}

func (q Query) run(ctx context.Context, h *host.Reader, cmd host.Command) (string, error) {
	out, err := h.Run(ctx, cmd)
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s was ended: %w", q.Place.Tool, context.Cause(ctx))
	}
	if err := cmp.Or(err, out.Err(string(q.Place.Tool))); err != nil {
		return "", errors.New(q.Options.hide(err.Error()))
	}
	return out.Stdout, nil
}

func (q Query) inspect(ctx context.Context, h *host.Reader) (answer, error) {
	var a answer
	cmd, err := q.command(h, "inspect")
	if err != nil {
		return a, err
	}
	out, err := q.run(ctx, h, cmd)
	if err != nil {
		return a, err
	}
	out = strings.TrimSpace(out)
	if err := json.Unmarshal([]byte(out[strings.LastIndex(out, "\n")+1:]), &a); err != nil {
		return a, fmt.Errorf("read what %s has installed: %w", q.Place.Tool, err)
	}
	if a.NoTool {
		return a, ErrNoTool
	}
	if len(a.Statuses) != len(q.Wants) {
		return a, fmt.Errorf("%s has answered for %d of %d packages", q.Place.Tool, len(a.Statuses), len(q.Wants))
	}
	for i := range a.Statuses {
		a.Statuses[i].Error = q.Options.hide(a.Statuses[i].Error)
		a.Statuses[i].Unreachable = q.Options.hide(a.Statuses[i].Unreachable)
	}
	return a, nil
}

// Change brings the packages to their declared state.
func Change(ctx context.Context, w *host.Writer, q Query) error {
	defer surveyOf(w.Reader, q.Place).forget()
	cmd, err := q.command(w.Reader, "change")
	if err != nil {
		return err
	}
	cmd.Live = !q.Options.hasLogin() // only hide knows of those
	_, err = q.run(ctx, w.Reader, locked(w.Reader, cmp.Or(q.Place.Dir, cmd.Argv[0]), cmd))
	return err
}

// locked has a command wait for any other on the same path. The tools have no lock of their own, and one goes on
// after the run that has started it is killed.
func locked(h *host.Reader, path string, cmd host.Command) host.Command {
	if found, _ := h.Exists(path); found && h.Has("flock") { // flock would make a file of a missing path
		cmd.Argv = append([]string{"flock", "--close", "--timeout", "900", path}, cmd.Argv...)
	}
	return cmd
}
