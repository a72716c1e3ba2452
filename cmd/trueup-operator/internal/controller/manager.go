// Package controller is the operator's one active process. A resolver makes a revision of each NodeState, and a
// conductor carries out what package rollout decides for the whole fleet.
package controller

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

// Options are the controller's flags.
type Options struct {
	// Namespace has its lease, and the Secrets and ConfigMaps that it may read.
	Namespace string
	// Trueup is the path of the binary.
	Trueup string
	// MetricsAddress and HealthAddress are where it listens, or "0" for nowhere.
	MetricsAddress, HealthAddress string
	// LeaseDuration is how long another controller waits after this one has died.
	LeaseDuration time.Duration
}

// Run works, once it is the leader, until ctx ends or it has lost the lead.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	scheme := runtime.NewScheme()
	api.AddToScheme(scheme)
	if err := errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)); err != nil {
		return err
	}
	own := map[string]cache.Config{opts.Namespace: {}}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme,
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
			&corev1.Node{}:      {Transform: trim},
			&api.NodeReport{}:   {Transform: trim},
			&corev1.Secret{}:    {Namespaces: own},
			&corev1.ConfigMap{}: {Namespaces: own},
		}},
		Metrics:                metricsserver.Options{BindAddress: opts.MetricsAddress},
		HealthProbeBindAddress: opts.HealthAddress,
		LeaderElection:         true, LeaderElectionID: "trueup-operator", LeaderElectionNamespace: opts.Namespace, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: &opts.LeaseDuration, RenewDeadline: new(opts.LeaseDuration * 2 / 3), RetryPeriod: new(opts.LeaseDuration / 6),
	})
	if err != nil {
		return err
	}
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	c := newConductor(manager, clientset, opts.Namespace)
	r := &resolver{Options: opts, cached: manager.GetClient(), live: manager.GetAPIReader(), conductor: c}
	if err := errors.Join(c.register(manager), r.register(manager), manager.AddHealthzCheck("running", healthz.Ping)); err != nil {
		return err
	}
	return manager.Start(ctx)
}

// trim drops what the controller never reads, since it keeps a copy of every node and report.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Node:
		trimNode(o)
	case *api.NodeReport:
		trimReport(o)
	}
	return object, nil
}

func trimNode(node *corev1.Node) {
	node.ManagedFields = nil
	cordoned := node.Annotations[api.CordonedAnnotation]
	node.Annotations = nil
	if cordoned != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.CordonedAnnotation, cordoned)
	}
	conditions := node.Status.Conditions
	node.Status = corev1.NodeStatus{}
	for _, c := range conditions {
		if c.Type == corev1.NodeReady {
			node.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status}}
		}
	}
}

func trimReport(r *api.NodeReport) {
	r.ManagedFields = nil
	for i := range r.Status.Runs {
		r.Status.Runs[i].Report = nil
	}
}
