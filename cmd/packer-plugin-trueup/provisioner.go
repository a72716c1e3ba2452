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

// awaitBoot lets the builder's own first boot end, which may hold apt's locks or still be making users.
// How that boot went is not ours to judge.
const awaitBoot = `if command -v cloud-init > /dev/null; then timeout 900 cloud-init status --wait; fi > /dev/null 2>&1
if [ -d /run/systemd/system ]; then timeout 900 systemctl is-system-running --wait; fi > /dev/null 2>&1
true`

// bake is given the directory of the upload, and the flags. /tmp may be noexec, so the binary runs from a copy.
const bake = `stage=$1; shift
mkdir -p /var/cache && own=$(mktemp -d /var/cache/trueup-packer.XXXXXX) || exit 1
cp "$stage/trueup" "$own/trueup" && chmod 700 "$own/trueup" && rm "$stage/trueup" && "$own/trueup" bake --packed "$@"
code=$?
rm -r "$own"
[ ! -e "$stage/manifest.json" ] || chmod 644 "$stage/manifest.json"
exit $code`

// valueAdvice is what trueup tells someone at a command line.
var valueAdvice = regexp.MustCompile(`Give it with --var .*TRUEUP_VAR_[\w-]+`)

type provisioner struct{ settings }

// Prepare implements packer.Provisioner, whose signature has the `any`. `packer validate` calls it too.
func (p *provisioner) Prepare(raws ...any) error {
	// The SDK would want a generated twin of the settings to read HCL's value into.
	raws = slices.Clone(raws)
	for i, raw := range raws {
		if value, ok := raw.(cty.Value); ok {
			plain := map[string]any{}
			data, err := ctyjson.SimpleJSONValue{Value: cty.UnknownAsNull(value)}.MarshalJSON()
			if err := errors.Join(err, json.Unmarshal(data, &plain)); err != nil {
				return err
			}
			raws[i] = plain
		}
	}
	p.settings = settings{}
	// No interpolation: a value is text, also if it has {{ in it.
	if err := config.Decode(&p.settings, &config.DecodeOpts{PluginType: "trueup"}, raws...); err != nil {
		return err
	} else if p.Source == "" {
		return errors.New("source is required: the directory, file or URL of the states")
	} else if len(p.SealUsers) > 0 && !p.Seal {
		return errors.New("seal_users needs seal = true")
	} else if _, err := os.Stat(filepath.Dir(p.Manifest)); err != nil {
		return fmt.Errorf("manifest: %w", err)
	} else if info, err := os.Stat(p.Manifest); err == nil && info.IsDir() {
		return fmt.Errorf("manifest: %s is a directory", p.Manifest)
	}
	_, err := p.pack(context.Background())
	return err
}

// trueup runs the workstation's trueup, and returns its standard output.
func (p *provisioner) trueup(ctx context.Context, env []string, args ...string) ([]byte, error) {
	var errs bytes.Buffer
	cmd := exec.CommandContext(ctx, cmp.Or(p.Binary, "trueup"), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &errs
	out, err := cmd.Output()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return nil, errors.New(strings.ReplaceAll(valueAdvice.ReplaceAllString(strings.TrimSpace(errs.String()), "Give it in vars, sensitive_vars or var_files"), "in --var", "in vars"))
	} else if err != nil {
		return nil, fmt.Errorf("run trueup: %w; put it on the PATH, or name it in binary", err)
	}
	return out, nil
}

// pack checks the states, and returns them with their values. Those go by the environment, which other users cannot read.
func (p *provisioner) pack(ctx context.Context) ([]byte, error) {
	var env []string
	args := []string{"pack", "--host=" + p.Host}
	for flag, values := range map[string]map[string]string{"--from-env=": p.Vars, "--secret-from-env=": p.SensitiveVars} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			env, args = append(env, "TRUEUP_VAR_"+name+"="+values[name]), append(args, flag+name)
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
	g, err := meet(ctx, comm, p.Sudo)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.leave(context.WithoutCancel(ctx))) }()
	binary, err := p.trueup(ctx, nil, "binary-for", g.system)
	if err != nil {
		return err
	} else if err := g.upload(strings.TrimSuffix(string(binary), "\n")); err != nil {
		return err
	}
	ui.Message("Waiting for the builder to finish booting")
	if _, err := g.output(ctx, g.asRoot(awaitBoot)); err != nil {
		return err
	}
	// The states and their secrets go by standard input, so they are never a file under the build user.
	cmd := &packer.RemoteCmd{Command: g.asRoot(bake, append([]string{g.stage}, p.flags(g)...)...), Stdin: bytes.NewReader(states)}
	if err := cmd.RunWithUi(ctx, comm, ui); err != nil {
		return err
	} else if cmd.ExitStatus() != 0 {
		return fmt.Errorf("trueup failed, with exit code %d; its report is above", cmd.ExitStatus())
	} else if p.Manifest == "" {
		return nil
	}
	var manifest bytes.Buffer
	if err := comm.Download(g.stage+"/manifest.json", &manifest); err != nil {
		return fmt.Errorf("download the manifest: %w", err)
	}
	return os.WriteFile(p.Manifest, manifest.Bytes(), 0o644)
}

func (p *provisioner) flags(g *guest) (flags []string) {
	for flag, on := range map[string]bool{"--seal": p.Seal, "--install": p.Install, "--first-boot": p.FirstBoot, "--manifest=" + g.stage + "/manifest.json": p.Manifest != ""} {
		if on {
			flags = append(flags, flag)
		}
	}
	for _, user := range p.SealUsers {
		flags = append(flags, "--seal-user="+user)
	}
	return flags
}
