package docker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
)

type image struct {
	ID       string
	RepoTags []string
}

// Tags returns all of the images' tags.
func (c *Client) Tags(ctx context.Context) (tags []string, _ error) {
	images, err := get[[]image](ctx, c, "/images/json")
	for _, one := range images {
		tags = append(tags, one.RepoTags...)
	}
	return tags, err
}

// TagsOfPods returns the tags of the images that pods and their sandboxes have been started from.
func (c *Client) TagsOfPods(ctx context.Context) (tags []string, _ error) {
	containers, err := get[[]container](ctx, c, "/containers/json?all=1")
	if err != nil {
		return nil, err
	}
	images, err := get[[]image](ctx, c, "/images/json")
	for _, one := range images {
		if slices.ContainsFunc(containers, func(c container) bool { return c.ofKubernetes() && c.ImageID == one.ID }) {
			tags = append(tags, one.RepoTags...)
		}
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return tag == "<none>:<none>" }), err
}

// SandboxImage returns the name of the image that a sandbox has been started from, or "".
func (c *Client) SandboxImage(ctx context.Context) (string, error) {
	containers, err := get[[]container](ctx, c, "/containers/json")
	for _, one := range containers {
		if one.ofKubernetes() && one.sandboxID() == one.ID {
			return one.Image, nil
		}
	}
	return "", err
}

// Save writes a tar of images.
func (c *Client) Save(ctx context.Context, to io.Writer, tags []string) error {
	body, err := c.stream(ctx, http.MethodGet, "/images/get?"+url.Values{"names": tags}.Encode(), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(to, body)
	return err
}

// Load reads a tar of images.
func (c *Client) Load(ctx context.Context, from io.Reader) error {
	body, err := c.stream(ctx, http.MethodPost, "/images/load?quiet=1", bufio.NewReader(from))
	if err != nil {
		return err
	}
	defer body.Close()
	for messages := json.NewDecoder(body); messages.More(); {
		var message struct{ Error string }
		if err := messages.Decode(&message); err != nil {
			return err
		}
		if message.Error != "" {
			return errors.New(message.Error)
		}
	}
	return nil
}

// stream makes a request whose bodies may be large.
func (c *Client) stream(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("the Docker daemon answered %s", response.Status), response.Body.Close())
	}
	return response.Body, nil
}
