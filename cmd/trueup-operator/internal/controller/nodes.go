package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"filippo.io/age"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/rollout"
)

// inspect finds out what the decision on a machine's turn needs, beyond its two objects.
func (c *conductor) inspect(ctx context.Context, r *round, m *rollout.Machine) {
	if turn := m.Report.Spec.Turn; turn != nil {
		state := r.stored[turn.State]
		isOver, err := c.drains.outcome(m.Node.Name, turn.ID)
		m.IsDrained = isOver && err == nil
		m.IsBack = turn.Drain && m.HasFinished() && c.isBack(ctx, m)
		_, isResting := c.resting[m.Node.Name]
		switch {
		case isResting:
		case err != nil && state != nil:
			c.resting[m.Node.Name] = r.now.Add(state.Spec.Rollout.DrainTimeout.Duration)
			c.tell(state, m.Node, corev1.EventTypeWarning, "DrainFailed", err.Error())
		case m.IsSilent(r.now):
			c.resting[m.Node.Name] = r.now.Add(5 * rollout.AnswerTime)
			c.tell(state, m.Node, corev1.EventTypeWarning, "NoAnswer", "its agent has not taken its turn")
		}
	}
	_, m.IsResting = c.resting[m.Node.Name]
}

// isBack reports whether a node is Ready, and its kubelet has renewed its lease since the run. The condition
// alone stays true for most of a minute after a kubelet has died. Both times are by the node's clock.
func (c *conductor) isBack(ctx context.Context, m *rollout.Machine) bool {
	if !rollout.IsReady(m.Node) {
		return false
	}
	var lease coordinationv1.Lease
	if err := c.live.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: m.Node.Name}, &lease); err != nil {
		return apierrors.IsNotFound(err)
	}
	return lease.Spec.RenewTime == nil || lease.Spec.RenewTime.After(m.Report.Status.RunOf(m.Report.Spec.Turn.Subject).Since.Time)
}

// serve brings a machine's two objects to what has been decided. A node is cordoned only for a turn that is stored.
func (c *conductor) serve(ctx context.Context, r *round, m *rollout.Machine) error {
	sealErr := c.seal(ctx, m)
	if err := c.writeSpec(ctx, m); err != nil {
		return err
	}
	c.tellOfTurn(r, m)
	turn := m.Spec.Turn
	node := m.Node.DeepCopy()
	switch {
	case turn != nil && turn.Drain && !turn.Cleared && !node.Spec.Unschedulable:
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.CordonedAnnotation, turn.State)
	case rollout.IsCordonedByUs(node) && (turn == nil || !turn.Drain) && rollout.IsReady(node):
		node.Spec.Unschedulable = false
		delete(node.Annotations, api.CordonedAnnotation)
	}
	if turn == nil && rollout.HasStartupTaint(node) && m.IsConfigured() {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == api.StartupTaint })
	}
	if err := c.writeNode(ctx, m.Node, node); err != nil {
		return err
	}
	if turn != nil && turn.Drain && !turn.Cleared {
		c.drains.start(ctx, node.Name, turn.ID, r.stored[turn.State].Spec.Rollout.DrainTimeout.Duration)
	}
	return sealErr
}

func (c *conductor) writeSpec(ctx context.Context, m *rollout.Machine) error {
	if equality.Semantic.DeepEqual(m.Spec, m.Report.Spec) {
		return nil
	}
	next := m.Report.DeepCopy()
	m.Spec.DeepCopyInto(&next.Spec)
	if next.Name != "" {
		return c.reports.write(next, func() error { return c.cached.Update(ctx, next) })
	}
	next.Name = m.Node.Name
	next.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: m.Node.Name, UID: m.Node.UID}}
	return c.reports.write(next, func() error { return c.cached.Create(ctx, next) })
}

// writeNode patches just what differs. It fails if somebody has changed the node meanwhile, as by cordoning it.
func (c *conductor) writeNode(ctx context.Context, stored, next *corev1.Node) error {
	if equality.Semantic.DeepEqual(stored.Spec, next.Spec) && rollout.IsCordonedByUs(stored) == rollout.IsCordonedByUs(next) {
		return nil
	}
	// The copies have no other annotations. Without one that both have, the patch would remove them all.
	stored = stored.DeepCopy()
	for _, node := range []*corev1.Node{stored, next} {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, api.Group, "")
	}
	return c.nodes.write(next, func() error {
		return c.cached.Patch(ctx, next, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{}))
	})
}

func (c *conductor) tellOfTurn(r *round, m *rollout.Machine) {
	was := m.Report.Spec.Turn
	is := m.Spec.Turn
	switch {
	case was == nil && is != nil && is.Drain:
		c.tell(r.stored[is.State], m.Node, corev1.EventTypeNormal, "Draining", "it is cordoned and drained for the revision "+is.Revision)
	case was != nil && is == nil && m.HasFinished():
		run := m.Report.Status.RunOf(was.Subject)
		c.metrics.turns.WithLabelValues(was.State, string(run.Phase)).Inc()
		if run.Phase == api.PhaseFailed {
			c.tell(r.stored[was.State], m.Node, corev1.EventTypeWarning, "NodeFailed", run.Message)
		}
	}
}

// seal encrypts the sensitive values of a machine's assignments to its key, where that has not been done.
func (c *conductor) seal(ctx context.Context, m *rollout.Machine) (err error) {
	recipient := m.Report.Status.Recipient
	for i, a := range m.Spec.Assignments {
		if a.Secrets == nil || a.Secrets.Recipient == recipient {
			continue
		}
		data, sealErr := c.sealed(ctx, a.Subject, recipient)
		if sealErr != nil {
			err = errors.Join(err, fmt.Errorf("encrypt the values of %s for %s: %w", a.Name(), m.Node.Name, sealErr))
			continue
		}
		m.Spec.Assignments[i].Secrets = &api.Sealed{Recipient: recipient, Data: data}
	}
	return err
}

func (c *conductor) sealed(ctx context.Context, subject api.Subject, recipient string) ([]byte, error) {
	var secret corev1.Secret
	if err := c.cached.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: subject.Name()}, &secret); err != nil {
		return nil, err
	}
	key, err := age.ParseX25519Recipient(recipient)
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	plain, err := age.Encrypt(&data, key)
	if err != nil {
		return nil, err
	}
	_, err = plain.Write(secret.Data[secretKey])
	err = errors.Join(err, plain.Close())
	return data.Bytes(), err
}
