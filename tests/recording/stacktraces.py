"""Stack traces as their runtimes and loggers print them, each with its root cause and its level."""

TRACES = {
    "Python, chained": (
        """2027-01-01 07:20:04,120 ERROR [orders] Exception on /orders [POST]
Traceback (most recent call last):
  File "/site-packages/sqlalchemy/engine/base.py", line 1967, in _exec_single_context
    self.dialect.do_execute(
    ^^^^^^^^^^^^^^^^^^^^^^^^
psycopg2.errors.ReadOnlySqlTransaction: cannot execute INSERT in a read-only transaction
and a second line of the message


The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/app/orders.py", line 38, in create
    id = connection.scalar(statement)
sqlalchemy.exc.InternalError: (psycopg2.errors.ReadOnlySqlTransaction) cannot execute INSERT

[SQL: INSERT INTO orders (customer_id) VALUES (%(customer)s)]
(Background on this error at: https://sqlalche.me/e/20/2j85)""",
        "psycopg2.errors.ReadOnlySqlTransaction: cannot execute INSERT in a read-only transaction",
        "error",
    ),
    "Python, bare": (
        """Traceback (most recent call last):
  File "<frozen os>", line 679, in __getitem__
Empty""",
        "Empty",
        None,
    ),
    "Java": (
        """2027-01-01T07:20:04.120Z  WARN 1 --- [nio-8080-exec-1] c.e.Stock : Could not reserve

org.springframework.jdbc.CannotGetJdbcConnectionException: Failed to obtain JDBC Connection
### The error may exist in StockMapper.xml
\tat org.springframework.jdbc.DataSourceUtils.getConnection(DataSourceUtils.java:84) ~[spring-jdbc.jar:6.1]
\tSuppressed: java.io.IOException: closed
\t\tat a.B.close(B.java:1)
\tCaused by: java.io.EOFException: not the root
\t\t... 3 more
Caused by: org.postgresql.util.PSQLException: Connection to db:5432 refused.
\tat org.postgresql.Driver.connect(Driver.java:297)
\t... 50 common frames omitted
Caused by: java.net.ConnectException: Connection refused
\tat java.base/sun.nio.ch.Net.pollConnect(Native Method)
\t... 61 common frames omitted""",
        "java.net.ConnectException: Connection refused",
        "warning",
    ),
    "Java, uncaught": (
        """Exception in thread "main" java.lang.OutOfMemoryError: Java heap space
\tat com.example.Main.main(Main.java:5)""",
        "java.lang.OutOfMemoryError: Java heap space",
        None,
    ),
    "Node": (
        """TypeError: fetch failed
    at node:internal/deps/undici/undici:12345:11
    at async price (/app/server.js:20:15) {
  [cause]: Error: connect ECONNREFUSED 10.0.0.7:80
      at TCPConnectWrap.afterConnect [as oncomplete] (node:net:1555:16) {
    code: 'ECONNREFUSED'
  }
}""",
        "Error: connect ECONNREFUSED 10.0.0.7:80",
        None,
    ),
    "Go": (
        """panic: runtime error: invalid memory address or nil pointer dereference
[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x47e0b6]

goroutine 1 [running]:
main.(*Cart).Total(0x0)
\t/app/cart.go:12 +0x16
created by main.main in goroutine 1
\t/app/main.go:8 +0x1d
exit status 2""",
        "panic: runtime error: invalid memory address or nil pointer dereference",
        "fatal",
    ),
    "Go, in a handler": (
        """2027/01/01 07:20:04 http: panic serving 10.0.0.1:5123: assignment to entry in nil map
goroutine 34 [running]:
net/http.(*conn).serve.func1()
\t/usr/local/go/src/net/http/server.go:1898 +0xbe
panic({0x6a0e40?, 0x7c3b10?})
\t/usr/local/go/src/runtime/panic.go:770 +0x132""",
        "panic: assignment to entry in nil map",
        None,
    ),
    ".NET": (
        """fail: Microsoft.AspNetCore.Server.Kestrel[13]
      An unhandled exception was thrown by the application.
      System.Net.Http.HttpRequestException: Connection refused (cart:80)
       ---> System.Net.Sockets.SocketException (111): Connection refused
         at System.Net.Sockets.Socket.ConnectAsync(EndPoint remote)
         --- End of inner exception stack trace ---
         at Shop.Cart.Get() in /src/Cart.cs:line 21""",
        "System.Net.Sockets.SocketException: Connection refused",
        "error",
    ),
    ".NET, uncaught": (
        """Unhandled exception. System.InvalidOperationException: No connection string
   at Program.Load()
--- End of stack trace from previous location ---
   at Program.Main(String[] args) in /src/Program.cs:line 4""",
        "System.InvalidOperationException: No connection string",
        None,
    ),
    "Ruby": (
        """app.rb:9:in 'Cart#load': cannot load the cart (RuntimeError)
\tfrom app.rb:12:in '<main>'
app.rb:3:in `connect': Connection refused - connect(2) (Errno::ECONNREFUSED)
\tfrom app.rb:7:in `load'""",
        "Errno::ECONNREFUSED: Connection refused - connect(2)",
        None,
    ),
    "Rails": (
        """ActiveRecord::ConnectionTimeoutError (could not obtain a connection):

app/models/cart.rb:4:in `total'
app/controllers/carts_controller.rb:8:in `show'""",
        "ActiveRecord::ConnectionTimeoutError: could not obtain a connection",
        None,
    ),
}
