"""Serves the current directory under the strictest policies that a meeting service sets, and prints the address."""

from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self):
        policy = "default-src 'self'; frame-src 'none'; connect-src 'none'; require-trusted-types-for 'script'"
        self.send_header("Content-Security-Policy", policy)
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        super().end_headers()


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    print(f"http://localhost:{server.server_port}/", flush=True)
    server.serve_forever()
