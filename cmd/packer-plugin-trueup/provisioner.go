package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/packer-plugin-sdk/packer"
	"github.com/hashicorp/packer-plugin-sdk/template/config"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// awaitBoot waits for the builder's own first boot, which may hold apt's locks or still be creating users.
// A failure of that boot does not fail the build.
const awaitBoot = `if command -v cloud-init > /dev/null; then timeout 900 cloud-init status --wait; fi > /dev/null 2>&1
if [ -d /run/systemd/system ]; then timeout 900 systemctl is-system-running --wait; fi > /dev/null 2>&1
true`

// bake is a script that takes the upload's directory and then the flags, and the key of the states on standard input.
// /tmp may be noexec, so the binary runs from a copy. Packer's log is no terminal, even if it comes through one.
const bake = `stage=$1; shift
[ ! -t 1 ] || export TERM=dumb
mkdir -p /var/cache && own=$(mktemp -d /var/cache/trueup-packer.XXXXXX) || exit 1
cp "$stage/trueup" "$own/trueup" && chmod 700 "$own/trueup" && rm "$stage/trueup" && "$own/trueup" bake --encrypted="$stage/states" "$@"
code=$?
rm -r "$own" "$stage/states"
[ ! -e "$stage/manifest.json" ] || chmod 644 "$stage/manifest.json"
exit $code`

// valueAdvice matches trueup's advice on how to set a variable from the command line.
var valueAdvice = regexp.MustCompile(`Give it with --var .*TRUEUP_VAR_[\w-]+`)

type provisioner struct{ settings }

// Prepare implements packer.Provisioner. `packer validate` calls it too.
func (p *provisioner) Prepare(raws ...any) error {
	raws, err := withPlainValues(raws)
	if err != nil {
		return err
	}
	p.settings = settings{}
	// Interpolation is off, so that a value that contains {{ stays as it is.
	if err := config.Decode(&p.settings, &config.DecodeOpts{PluginType: "trueup"}, raws...); err != nil {
		return err
	}
	if err := p.validate(); err != nil {
		return err
	}
	_, err = p.pack(context.Background())
	return err
}

// withPlainValues converts the HCL values among raws to Go maps. The SDK can decode an HCL value itself
// only into a generated copy of the settings struct.
func withPlainValues(raws []any) ([]any, error) {
	raws = slices.Clone(raws)
	for i, raw := range raws {
		value, ok := raw.(cty.Value)
		if !ok {
			continue
		}
		data, err := ctyjson.SimpleJSONValue{Value: cty.UnknownAsNull(value)}.MarshalJSON()
		if err != nil {
			return nil, err
		}
		plain := map[string]any{}
		if err := json.Unmarshal(data, &plain); err != nil {
			return nil, err
		}
		raws[i] = plain
	}
	return raws, nil
}

func (s *settings) validate() error {
	if s.Source == "" {
		return errors.New("source is required: the directory, file or URL of the states")
	}
	if len(s.SealUsers) > 0 && !s.Seal {
		return errors.New("seal_users needs seal = true")
	}
	if _, err := os.Stat(filepath.Dir(s.Manifest)); err != nil {
		return fmt.Errorf("manifest: %w", err)
	}
	if info, err := os.Stat(s.Manifest); err == nil && info.IsDir() {
		return fmt.Errorf("manifest: %s is a directory", s.Manifest)
	}
	return nil
}

// trueup runs the workstation's trueup, and returns its standard output.
func (p *provisioner) trueup(ctx context.Context, env []string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, cmp.Or(p.Binary, "trueup"), args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return nil, errors.New(inPackerTerms(stderr.String()))
	}
	if err != nil {
		return nil, fmt.Errorf("run trueup: %w; put it on the PATH, or name it in binary", err)
	}
	return out, nil
}

// inPackerTerms makes trueup's errors name the provisioner's arguments instead of command-line flags.
func inPackerTerms(message string) string {
	message = strings.TrimSpace(message)
	message = valueAdvice.ReplaceAllString(message, "Give it in vars, sensitive_vars or var_files")
	return strings.ReplaceAll(message, "in --var", "in vars")
}

// pack checks the states, and returns them with their values. The values are passed in the environment,
// which other users cannot read.
func (p *provisioner) pack(ctx context.Context) ([]byte, error) {
	var env []string
	args := []string{"pack", "--host=" + p.Host}
	for flag, values := range map[string]map[string]string{"--from-env=": p.Vars, "--secret-from-env=": p.SensitiveVars} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			env = append(env, "TRUEUP_VAR_"+name+"="+values[name])
			args = append(args, flag+name)
		}
	}
	for _, file := range p.VarFiles {
		args = append(args, "--var-file="+file)
	}
	return p.trueup(ctx, env, append(args, "--", p.Source)...)
}

// Provision implements packer.Provisioner.
func (p *provisioner) Provision(ctx context.Context, ui packer.Ui, comm packer.Communicator, _ map[string]any) (err error) {
	ui.Say("Baking " + p.Source + " with trueup")
	states, err := p.pack(ctx)
	if err != nil {
		return err
	}
	g, err := openGuest(ctx, comm, p.Sudo)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.cleanUp(context.WithoutCancel(ctx))) }()
	binary, err := p.trueup(ctx, nil, "binary-for", g.system)
	if err != nil {
		return err
	}
	if err := g.upload(strings.TrimSuffix(string(binary), "\n")); err != nil {
		return err
	}
	ui.Message("Waiting for the builder to finish booting")
	if _, err := g.output(ctx, g.asRoot(awaitBoot)); err != nil {
		return err
	}
	key, err := g.uploadStates(states)
	if err != nil {
		return err
	}
	args := append([]string{g.stage}, p.bakeFlags(g)...)
	cmd := &packer.RemoteCmd{Command: withOneLine(g.asRoot(bake, args...)), Stdin: strings.NewReader(key + "\n")}
	if err := cmd.RunWithUi(ctx, comm, ui); err != nil {
		return err
	}
	if cmd.ExitStatus() != 0 {
		return fmt.Errorf("trueup failed, with exit code %d; its report is above", cmd.ExitStatus())
	}
	if p.Manifest == "" {
		return nil
	}
	var manifest bytes.Buffer
	if err := comm.Download(g.stage+"/manifest.json", &manifest); err != nil {
		return fmt.Errorf("download the manifest: %w", err)
	}
	return os.WriteFile(p.Manifest, manifest.Bytes(), 0o644)
}

// bakeFlags returns the flags of trueup bake that the settings call for.
func (p *provisioner) bakeFlags(g *guest) []string {
	var flags []string
	if p.Seal {
		flags = append(flags, "--seal")
		for _, user := range append([]string{g.user}, p.SealUsers...) {
			flags = append(flags, "--seal-user="+user)
		}
	}
	if p.Install {
		flags = append(flags, "--install")
	}
	if p.FirstBoot {
		flags = append(flags, "--first-boot")
	}
	if p.Manifest != "" {
		flags = append(flags, "--manifest="+g.stage+"/manifest.json")
	}
	return flags
}
