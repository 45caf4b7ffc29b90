// An Express application at its default settings. A handler names itself in a header.
const express = require('express');

const handler = name => (req, res) => res.set('Handler', name).end();
const app = express();

app.post('/login', handler('login'));
app.get('/items/', handler('items'));
app.get('/users/:id/keys', handler('keys'));
app.get('/files/:name', handler('files'));
app.get('/report.:format?', handler('report'));
app.use('/api', express.Router().get('/export', handler('export')));

// Any other request gets the segments of its path, as Express decodes a parameter.
app.use((req, res) => {
  const segments = req.path.split('/').map(decodeURIComponent);
  res.set('Segments', Buffer.from(JSON.stringify(segments)).toString('base64')).status(404).end();
});

app.listen(process.argv[2], '127.0.0.1');
