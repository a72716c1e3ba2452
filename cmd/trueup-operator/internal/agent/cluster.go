package agent

import (
	"context"
	"io"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/versions"
)

const reports = "nodereports"

// Cluster is an agent's view of the API server: one watch on its own object. It asks for no discovery.
type Cluster struct {
	// Changed has a value once the object has changed.
	Changed chan struct{}

	node   string
	client *rest.RESTClient

	mu  sync.Mutex
	own *api.NodeReport
}

// NewCluster returns that of the named node.
func NewCluster(config *rest.Config, node string) (*Cluster, error) {
	scheme := runtime.NewScheme()
	api.AddToScheme(scheme)
	config = rest.CopyConfig(config)
	config.APIPath = "/apis"
	config.GroupVersion = new(api.GroupVersion())
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return &Cluster{Changed: make(chan struct{}, 1), node: node, client: client}, err
}

// Follow keeps the object up to date until ctx ends.
func (c *Cluster) Follow(ctx context.Context) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.client, reports, metav1.NamespaceAll, fields.OneTermEqualSelector("metadata.name", c.node)),
		ObjectType:    &api.NodeReport{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { c.take(object.(*api.NodeReport)) },
			UpdateFunc: func(_, object any) { c.take(object.(*api.NodeReport)) },
			DeleteFunc: func(any) { c.take(nil) },
		},
	})
	informer.RunWithContext(ctx)
}

// take passes over a version that is older than one which we have written.
func (c *Cluster) take(own *api.NodeReport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if own != nil && c.own != nil && !versions.IsLater(own, c.own) {
		return
	}
	c.own = own
	select {
	case c.Changed <- struct{}{}:
	default:
	}
}

// Report returns the node's object, which must not be changed, or nil.
func (c *Cluster) Report() *api.NodeReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.own
}

// WriteStatus stores next's status, unless it is was's. It fails if the object is no longer was.
func (c *Cluster) WriteStatus(ctx context.Context, was, next *api.NodeReport) error {
	if equality.Semantic.DeepEqual(was.Status, next.Status) {
		return nil
	}
	written := &api.NodeReport{}
	if err := c.client.Put().Resource(reports).Name(c.node).SubResource("status").Body(next).Do(ctx).Into(written); err != nil {
		return err
	}
	c.take(written)
	return nil
}

// Download writes a revision's archive.
func (c *Cluster) Download(ctx context.Context, subject api.Subject, to io.Writer) error {
	parts := 1
	for i := 0; i < parts; i++ {
		var part api.NodeStateRevision
		if err := c.client.Get().Resource("nodestaterevisions").Name(subject.PartName(i)).Do(ctx).Into(&part); err != nil {
			return err
		}
		if _, err := to.Write(part.Data); err != nil {
			return err
		}
		parts = part.Parts
	}
	return nil
}
