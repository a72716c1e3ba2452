package states

import (
	"context"
	"errors"
	"fmt"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/clients/kubeadm"
	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

const kubeletUnit = "kubelet.service"

// clusterOf is claimed by an init and by a join.
const clusterOf resource.Kind = "cluster of"

// kubeadmConfig is the JSON of kubeadm's documents.
type kubeadmConfig string

func (*kubeadmConfig) Syntax() string { return "object or list" }

func (c *kubeadmConfig) Decode(v cty.Value, _ resource.Origin) error {
	if !lang.IsMapping(v) && !lang.IsSequence(v) {
		return errors.New("it must be an object, or a list of them; for YAML, use yamldecode")
	}
	data, err := ctyjson.SimpleJSONValue{Value: withoutNulls(v)}.MarshalJSON()
	*c = kubeadmConfig(data)
	return err
}

// withoutNulls leaves out the attributes and items that are null, at any depth.
func withoutNulls(v cty.Value) cty.Value {
	if !lang.IsMapping(v) && !lang.IsSequence(v) {
		return v
	}
	attributes := map[string]cty.Value{}
	var items []cty.Value
	for key, item := range v.Elements() {
		switch {
		case item.IsNull():
		case lang.IsMapping(v):
			attributes[key.AsString()] = withoutNulls(item)
		default:
			items = append(items, withoutNulls(item))
		}
	}
	if lang.IsMapping(v) {
		return cty.ObjectVal(attributes)
	}
	return cty.TupleVal(items)
}

func (c kubeadmConfig) documents(mainKind string) (kubeadm.Config, error) {
	config, err := kubeadm.ParseConfig([]byte(c), mainKind)
	if err != nil {
		return nil, resource.BadArg("config", "%v", err)
	}
	return config, nil
}

// kubeadmSecrets is the secrets that an init and a join share.
type kubeadmSecrets struct {
	// The bootstrap token, as `kubeadm token generate` prints one.
	Token string `arg:"token,secret"`
	// The key for the certificates that control planes share, as `kubeadm certs certificate-key` prints one.
	CertificateKey string `arg:"certificate_key,secret"`
}

var (
	bootstrapToken = lazy.Regexp(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	certificateKey = lazy.Regexp(`^[0-9a-fA-F]{64}$`)
)

func (s kubeadmSecrets) validate() error {
	if s.Token != "" && !bootstrapToken().MatchString(s.Token) {
		return resource.BadArg("token", "it must be 6 lower-case letters or digits, a dot, and 16 more")
	}
	if s.CertificateKey != "" && !certificateKey().MatchString(s.CertificateKey) {
		return resource.BadArg("certificate_key", "it must be 64 hexadecimal digits")
	}
	return nil
}

func (*kubeadmSecrets) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

// Relations has an init and a join conflict, and puts either after what sets up kubelet and its runtime.
func (*kubeadmSecrets) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: clusterOf.Named(kubeletUnit)}},
		Offers: []resource.Thing{resource.Path.Named(kubeadm.AdminConfig)},
		Needs: append(packageNeed("kubeadm", "kubelet"),
			resource.Need{Thing: resource.Unit.Named(kubeletUnit), Why: "kubelet"},
			resource.Need{Thing: resource.Unit.Named("containerd.service"), Why: "the runtime"},
			resource.Need{Thing: resource.Kind("runtime of").Named(kubeletUnit), Why: "kubelet's runtime"}),
	}
}

// kubeadmRun is an init or a join in progress.
type kubeadmRun struct {
	w       *host.Writer
	config  kubeadm.Config
	release string
}

// kubeadmChange returns the change that takes steps with a config which kubeadm has accepted, and then ends the attempt.
func kubeadmChange(h *host.Reader, summary string, config kubeadm.Config, steps func(context.Context, kubeadmRun) error) []resource.Change {
	return []resource.Change{{
		Summary: summary, Opaque: true, Missing: missingProgram(h, "kubeadm", "kubeadm"),
		Makes: []resource.Thing{resource.Path.Named(kubeadm.KubeletConfig)},
		Apply: func(ctx context.Context, w *host.Writer) (err error) {
			r := kubeadmRun{w: w, config: config}
			r.release, err = kubeadm.Release(ctx, w.Reader)
			if err != nil {
				return err
			}
			if err := r.nameRuntime(ctx); err != nil {
				return err
			}
			if err := steps(ctx, r); err != nil {
				return err
			}
			return w.Remove(kubeadm.AttemptPath)
		},
	}}
}

// nameRuntime gives kubeadm the socket that kubelet is set to, since it cannot choose among several.
func (r kubeadmRun) nameRuntime(ctx context.Context) error {
	k, err := kubelet.Read(ctx, r.w.Reader, kubeletUnit, "")
	if err != nil {
		return err
	}
	endpoint := k.Chain.Endpoint()
	if !r.config[0].Has("nodeRegistration", "criSocket") && endpoint != "" && dialOnce(ctx, "unix", kubelet.Socket(endpoint)) == nil {
		r.config[0].In("nodeRegistration")["criSocket"] = endpoint
	}
	return nil
}

func (r kubeadmRun) call(ctx context.Context, skip []string, args ...string) error {
	return kubeadm.Call{Args: args, Config: r.config, Skip: skip}.Run(ctx, r.w.Reader, r.release)
}

// begin has kubeadm check the config and the machine, and only then notes an attempt.
func (r kubeadmRun) begin(ctx context.Context, command string) error {
	if err := r.config.Validate(ctx, r.w.Reader, r.release); err != nil {
		return err
	}
	if err := r.call(ctx, nil, command, "phase", "preflight"); err != nil {
		return err
	}
	return kubeadm.Begin(ctx, r.w)
}

func kubeletJob(ctx context.Context, h *host.Reader, verb systemd.Verb) error {
	return systemd.For(h).Do(ctx, []systemd.Job{{Verb: verb, Unit: kubeletUnit}})[0]
}

// unfinished says what becomes of an attempt that has failed.
func unfinished(err error) error {
	if err != nil {
		return fmt.Errorf("%w\nthe next apply takes this up again; if you finish it by hand, delete %s", err, kubeadm.AttemptPath)
	}
	return nil
}
