package kubeadm

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/kubelet"
)

// The kinds of document that kubeadm has of its own.
const (
	InitKind    = "InitConfiguration"
	ClusterKind = "ClusterConfiguration"
	JoinKind    = "JoinConfiguration"
	UpgradeKind = "UpgradeConfiguration"
)

// Document is one object of a config. Its keys are kubeadm's affair, so their values may be of any type.
type Document map[string]any

// Config is the documents of one run of kubeadm.
type Config []Document

// initKeys are those of an InitConfiguration, by which a document without a kind is divided.
var initKeys = []string{"bootstrapTokens", "certificateKey", "dryRun", "localAPIEndpoint", "nodeRegistration", "patches", "skipPhases", "timeouts"}

var otherGroups = map[string]string{
	"KubeletConfiguration": "kubelet.config.k8s.io/v1beta1", "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}

// ParseConfig reads the JSON of a document, of a list of them, or of an object that has them by kind.
// A document without a kind is of the main one. For InitKind, it may have the keys of a ClusterConfiguration too.
func ParseConfig(data []byte, mainKind string) (Config, error) {
	var given Config
	if len(data) > 0 && data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	if len(data) > 0 && json.Unmarshal(data, &given) != nil {
		return nil, errors.New("it must be an object, or a list of them")
	}
	c := Config{{"kind": mainKind}}
	for _, doc := range given {
		kind, hasKind := doc["kind"].(string)
		for key, value := range doc {
			inner, isObject := value.(map[string]any)
			switch {
			case hasKind:
				c.Of(kind)[key] = value
			case isObject && strings.HasSuffix(key, "Configuration"):
				maps.Copy(c.Of(key), inner)
			case mainKind == InitKind && key != "apiVersion" && !slices.Contains(initKeys, key):
				c.Of(ClusterKind)[key] = value
			default:
				c.Of(mainKind)[key] = value
			}
		}
	}
	for _, doc := range c[1:] {
		kind := doc.Text("kind")
		if mainKind != InitKind || (kind != ClusterKind && otherGroups[kind] == "") {
			return nil, fmt.Errorf("kubeadm would ignore a %s here", kind)
		}
	}
	return c, nil
}

// Of returns the document of a kind, which it adds if there is none.
func (c *Config) Of(kind string) Document {
	if i := slices.IndexFunc(*c, func(d Document) bool { return d["kind"] == kind }); i >= 0 {
		return (*c)[i]
	}
	*c = append(*c, Document{"kind": kind})
	return (*c)[len(*c)-1]
}

// In returns the object at a path of keys, which it makes if there is none.
func (d Document) In(keys ...string) Document {
	for _, key := range keys {
		if _, isObject := d[key].(map[string]any); !isObject {
			d[key] = map[string]any{}
		}
		d = d[key].(map[string]any)
	}
	return d
}

func (d Document) at(keys []string) (value any) {
	for _, key := range keys {
		value = d[key]
		d, _ = value.(map[string]any)
	}
	return value
}

// Has reports whether there is a value at a path of keys.
func (d Document) Has(keys ...string) bool { return d.at(keys) != nil }

// IsTrue reports whether the value at a path of keys is true.
func (d Document) IsTrue(keys ...string) bool { return d.at(keys) == true }

// Text returns the string at a path of keys, or "".
func (d Document) Text(keys ...string) string {
	text, _ := d.at(keys).(string)
	return text
}

// Texts returns the list of strings at a path of keys.
func (d Document) Texts(keys ...string) (texts []string) {
	if own, isOwn := d.at(keys).([]string); isOwn {
		return own
	}
	items, _ := d.at(keys).([]any)
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

// SetToken gives an InitConfiguration's first bootstrap token its value.
func (d Document) SetToken(token string) {
	tokens, _ := d["bootstrapTokens"].([]any)
	if len(tokens) == 0 {
		tokens = []any{map[string]any{}}
	}
	if first, isObject := tokens[0].(map[string]any); isObject {
		first["token"] = token
	}
	d["bootstrapTokens"] = tokens
}

// text returns the config for a release of kubeadm, with more phases to skip. JSON is YAML too, once it does not start with a brace.
func (c Config) text(release string, skip []string) string {
	api := "kubeadm.k8s.io/v1beta3"
	if kubelet.AtLeast(release, "1.31") {
		api = "kubeadm.k8s.io/v1beta4"
	}
	for _, doc := range c {
		if given := doc.Text("apiVersion"); strings.HasPrefix(given, "kubeadm.") {
			api = given
		}
	}
	var parts []string
	for i, given := range c {
		doc := Document{"apiVersion": api}
		if group, isOther := otherGroups[given.Text("kind")]; isOther {
			doc["apiVersion"] = group
		}
		maps.Copy(doc, given)
		if i == 0 && skip != nil {
			doc["skipPhases"] = slices.Concat(given.Texts("skipPhases"), skip)
		}
		var part strings.Builder
		for _, key := range slices.Sorted(maps.Keys(doc)) {
			name, _ := json.Marshal(key) // all of it has come from JSON
			value, _ := json.Marshal(doc[key])
			fmt.Fprintf(&part, "%s: %s\n", name, value)
		}
		parts = append(parts, part.String())
	}
	return strings.Join(parts, "---\n")
}

// ClusterDigest sums up what the config says of the whole cluster, but for its release.
func (c Config) ClusterDigest() string {
	sum := sha256.New()
	for _, kind := range []string{ClusterKind, "KubeletConfiguration", "KubeProxyConfiguration"} {
		doc := maps.Clone(c.Of(kind))
		delete(doc, "kubernetesVersion")
		delete(doc, "apiVersion")
		_ = json.NewEncoder(sum).Encode(doc) // all of it has come from JSON
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
