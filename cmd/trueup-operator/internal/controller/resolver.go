package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/yaml"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/revision"
)

// secretKey is the key of a revision's Secret that has its sensitive values.
const secretKey = "values.json"

// resolver makes the revisions. It hands each to the conductor, which alone writes a NodeState's status.
type resolver struct {
	Options
	cached    client.Client
	live      client.Reader
	conductor *conductor
}

// resolution is what has come of one generation of a NodeState: a revision, or a problem.
type resolution struct {
	uid        types.UID
	generation int64
	revision   *api.Revision
	problem    error
}

func (r *resolver) register(manager ctrl.Manager) error {
	const atOnce = 2 // so that a server which hangs does not hold up all the others
	changed := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	return ctrl.NewControllerManagedBy(manager).Named("resolver").WithOptions(controller.Options{MaxConcurrentReconciles: atOnce}).
		For(&api.NodeState{}, builder.WithPredicates(changed)).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.readersOf)).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.readersOf)).
		Complete(r)
}

// readersOf returns the NodeStates that name a Secret or a ConfigMap.
func (r *resolver) readersOf(ctx context.Context, object client.Object) (requests []ctrl.Request) {
	var states api.NodeStateList
	_ = r.cached.List(ctx, &states) // each is resolved again after its interval in any case
	for _, s := range states.Items {
		references := []*api.Reference{s.Spec.Source.ConfigMap, s.Spec.Source.SecretRef}
		for _, from := range s.Spec.ValuesFrom {
			references = append(references, &from.SecretRef.Reference)
		}
		if slices.ContainsFunc(references, func(ref *api.Reference) bool { return ref != nil && ref.Name == object.GetName() }) {
			requests = append(requests, ctrl.Request{NamespacedName: types.NamespacedName{Name: s.Name}})
		}
	}
	return requests
}

// Reconcile resolves one NodeState.
func (r *resolver) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var state api.NodeState
	if err := r.cached.Get(ctx, request.NamespacedName, &state); err != nil || state.Spec.Suspend {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	found := resolution{uid: state.UID, generation: state.Generation}
	found.revision, found.problem = r.resolve(ctx, &state)
	if err := ctx.Err(); err != nil {
		return ctrl.Result{}, err
	}
	r.conductor.hear(state.Name, found)
	wait := state.Spec.Interval.Duration
	if found.revision == nil {
		wait = min(wait, time.Minute)
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}

func (r *resolver) resolve(ctx context.Context, state *api.NodeState) (*api.Revision, error) {
	if _, err := metav1.LabelSelectorAsSelector(&state.Spec.NodeSelector); err != nil {
		return nil, fmt.Errorf("nodeSelector: %w", err)
	}
	in := revision.Input{State: state}
	if err := r.readSource(ctx, &in); err != nil {
		return nil, err
	}
	secrets, err := r.readSecrets(ctx, &in)
	if err != nil {
		return nil, err
	}
	built, err := revision.Build(ctx, r.Trueup, in)
	if err != nil {
		return nil, err
	}
	if err := r.store(ctx, state, built, secrets); err != nil {
		return nil, fmt.Errorf("store the revision: %w", err)
	}
	return &built.Revision, nil
}

func (r *resolver) get(ctx context.Context, name string, into client.Object) error {
	if err := r.cached.Get(ctx, types.NamespacedName{Namespace: r.Namespace, Name: name}, into); err != nil {
		return fmt.Errorf("in the namespace %s: %w", r.Namespace, err)
	}
	return nil
}

func (r *resolver) readSource(ctx context.Context, in *revision.Input) error {
	source := in.State.Spec.Source
	texts := source.Inline
	in.Files = map[string][]byte{}
	if source.ConfigMap != nil {
		var files corev1.ConfigMap
		if err := r.get(ctx, source.ConfigMap.Name, &files); err != nil {
			return err
		}
		texts = files.Data
		maps.Copy(in.Files, files.BinaryData)
	}
	for name, text := range texts {
		in.Files[name] = []byte(text)
	}
	if source.SecretRef == nil {
		return nil
	}
	var login corev1.Secret
	err := r.get(ctx, source.SecretRef.Name, &login)
	in.Login = login.Data
	return err
}

// readSecrets returns the sensitive values as a file of JSON. Its errors quote none of them.
func (r *resolver) readSecrets(ctx context.Context, in *revision.Input) ([]byte, error) {
	values := map[string]json.RawMessage{}
	for _, from := range in.State.Spec.ValuesFrom {
		ref := from.SecretRef
		var secret corev1.Secret
		if err := r.get(ctx, ref.Name, &secret); err != nil {
			return nil, err
		}
		if err := addValues(values, secret.Data, ref.Key); err != nil {
			return nil, fmt.Errorf("the Secret %s: %w", ref.Name, err)
		}
		in.SecretVersions = append(in.SecretVersions, strings.Join([]string{string(secret.UID), secret.ResourceVersion, ref.Key}, "/"))
	}
	return json.Marshal(values)
}

func addValues(values map[string]json.RawMessage, data map[string][]byte, key string) error {
	if key == "" {
		for name, value := range data {
			if !utf8.Valid(value) {
				return fmt.Errorf("%s is no text; give it in base64", name)
			}
			values[name], _ = json.Marshal(string(value)) // any text can be
		}
		return nil
	}
	if data[key] == nil {
		return errors.New("it has no key " + key)
	}
	converted, err := yaml.YAMLToJSONStrict(data[key])
	if err != nil || !strings.HasPrefix(string(converted), "{") {
		return errors.New(key + " is not a mapping in YAML or JSON")
	}
	return json.Unmarshal(converted, &values)
}

// store makes a revision's objects. The first part comes last, so that it stands for all.
func (r *resolver) store(ctx context.Context, state *api.NodeState, built *revision.Built, secrets []byte) error {
	subject := api.Subject{State: state.Name, Revision: built.ID}
	owned := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, Labels: map[string]string{api.StateLabel: string(state.UID)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: api.GroupVersion().String(), Kind: "NodeState", Name: state.Name, UID: state.UID}},
		}
	}
	var objects []client.Object
	parts := slices.Collect(slices.Chunk(built.Archive, revision.PartSize))
	for i, data := range slices.Backward(parts) {
		objects = append(objects, &api.NodeStateRevision{ObjectMeta: owned(subject.PartName(i)), Parts: len(parts), Data: data})
	}
	if built.HasSecrets { // this copy serves new nodes after the user's own Secret has changed
		secret := &corev1.Secret{ObjectMeta: owned(subject.Name()), Immutable: new(true), Data: map[string][]byte{secretKey: secrets}}
		secret.Namespace = r.Namespace
		objects = slices.Insert(objects, 0, client.Object(secret))
	}
	first := &metav1.PartialObjectMetadata{}
	first.SetGroupVersionKind(api.GroupVersion().WithKind("NodeStateRevision"))
	err := r.live.Get(ctx, types.NamespacedName{Name: subject.PartName(0)}, first)
	if client.IgnoreNotFound(err) != nil || err == nil {
		return err
	}
	for _, object := range objects {
		if err := r.cached.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return r.sweep(ctx, state, subject)
}

// sweep removes a state's revisions that nothing uses any more.
func (r *resolver) sweep(ctx context.Context, state *api.NodeState, latest api.Subject) error {
	used, err := r.conductor.revisionsInUse(ctx, state.Name)
	if err != nil {
		return err
	}
	used[latest.Name()] = true
	for _, kind := range []struct{ api, name, namespace string }{{api.GroupVersion().String(), "NodeStateRevision", ""}, {"v1", "Secret", r.Namespace}} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: kind.api, Kind: kind.name + "List"}}
		err = errors.Join(err, r.live.List(ctx, list, client.MatchingLabels{api.StateLabel: string(state.UID)}, client.InNamespace(kind.namespace)))
		for _, item := range list.Items { // they are in the order of their names, so the first part goes first
			id, _, _ := strings.Cut(strings.TrimPrefix(item.Name, state.Name+"-"), ".")
			if !used[api.Subject{State: state.Name, Revision: id}.Name()] {
				item.TypeMeta = metav1.TypeMeta{APIVersion: kind.api, Kind: kind.name}
				err = errors.Join(err, client.IgnoreNotFound(r.cached.Delete(ctx, &item)))
			}
		}
	}
	return err
}
