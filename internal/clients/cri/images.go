package cri

import (
	"context"
	"strings"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// images returns a client of the image service on the same socket.
func (c *Client) images() *Client {
	other := *c
	other.service = strings.Replace(c.service, "RuntimeService", "ImageService", 1)
	return &other
}

// Pull has the runtime pull an image, through its own mirrors and with its own credentials.
func (c *Client) Pull(ctx context.Context, name string) error {
	_, err := call[api.PullImageResponse](ctx, c.images(), "PullImage", &api.PullImageRequest{Image: &api.ImageSpec{Image: name}})
	return err
}

// Tags returns the tags of the image that a name or an id stands for.
func (c *Client) Tags(ctx context.Context, name string) ([]string, error) {
	answer, err := call[api.ImageStatusResponse](ctx, c.images(), "ImageStatus", &api.ImageStatusRequest{Image: &api.ImageSpec{Image: name}})
	return answer.GetImage().GetRepoTags(), err
}
