package shop;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** Says how many of a product are in stock. */
@SpringBootApplication
@RestController
public class Inventory {
  private static final int MIB = 1 << 20;
  private final JdbcTemplate database;
  private final List<Connection> reservations = new CopyOnWriteArrayList<>();
  private final List<long[]> forecasts = new LinkedList<>();
  private volatile byte[] page;

  Inventory(JdbcTemplate database) {
    this.database = database;
  }

  public static void main(String[] arguments) {
    SpringApplication.run(Inventory.class, arguments);
  }

  @GetMapping("/healthz")
  String health() {
    return "ok";
  }

  @GetMapping("/stock/{id}")
  Map<String, Object> stock(@PathVariable int id, @RequestParam(defaultValue = "") String view) throws SQLException {
    if (view.equals("reserve")) { // The bug: the connection never goes back to the pool.
      reservations.add(database.getDataSource().getConnection());
    }
    if (view.equals("forecast")) {
      cacheForecasts();
    }
    for (int written = 0; written < 16 * MIB; written += 4096) { // Garbage, which costs little while the heap has room.
      page = new byte[4096];
    }
    return database.queryForMap("SELECT product_id, quantity FROM stock WHERE product_id = ?", id);
  }

  /** The bug: a cache that takes nearly all of the heap, and never lets go. */
  private synchronized void cacheForecasts() {
    try {
      while (true) {
        forecasts.add(new long[16]);
      }
    } catch (OutOfMemoryError full) {
      for (int freed = 0; freed < 6 * MIB; freed += 168) {
        forecasts.remove(0);
      }
    }
  }
}
